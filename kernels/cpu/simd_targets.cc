#include "kernels/cpu/simd_targets.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace ropewalk::kernels::cpu {

#if defined(__x86_64__)

namespace simd::N_AVX2 {
extern const SimdKernels kKernels;
}
namespace simd::N_AVX3 {
extern const SimdKernels kKernels;
}
namespace simd::N_AVX3_DL {
extern const SimdKernels kKernels;
}

std::vector<SimdTarget> SupportedSimdTargets() {
#define RW_HAS(feature) (__builtin_cpu_supports(feature) != 0)
  // Asked directly, so that Highway's library need not be linked.
  const bool avx2 = RW_HAS("avx2") && RW_HAS("fma") && RW_HAS("bmi") && RW_HAS("bmi2");
  const bool avx512 =
      avx2 && RW_HAS("avx512f") && RW_HAS("avx512vl") && RW_HAS("avx512dq") && RW_HAS("avx512bw");
  const bool vnni = avx512 && RW_HAS("avx512vnni") && RW_HAS("avx512vbmi") &&
                    RW_HAS("avx512vbmi2") && RW_HAS("avx512bitalg") && RW_HAS("avx512vpopcntdq") &&
                    RW_HAS("vpclmulqdq");
#undef RW_HAS
  std::vector<SimdTarget> targets;
  if (vnni) targets.push_back({"AVX-512-VNNI", &simd::N_AVX3_DL::kKernels});
  if (avx512) targets.push_back({"AVX-512", &simd::N_AVX3::kKernels});
  if (avx2) targets.push_back({"AVX2", &simd::N_AVX2::kKernels});
  return targets;
}

#else

namespace simd::N_NEON {
extern const SimdKernels kKernels;
}

std::vector<SimdTarget> SupportedSimdTargets() {
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return {};
  return {{"NEON", &simd::N_NEON::kKernels}};
}

#endif

}  // namespace ropewalk::kernels::cpu
