#include <hwy/targets.h>

#include "kernels/cpu/simd_kernels.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace ropewalk {

#if defined(__x86_64__)

namespace N_AVX2 {
extern const SimdKernels kKernels;
}
namespace N_AVX3 {
extern const SimdKernels kKernels;
}
namespace N_AVX3_DL {
extern const SimdKernels kKernels;
}

std::vector<SimdTarget> SupportedSimdTargets() {
  const int64_t supported = hwy::SupportedTargets();
  std::vector<SimdTarget> targets;
  if ((supported & HWY_AVX3_DL) != 0) targets.push_back({"AVX-512-VNNI", &N_AVX3_DL::kKernels});
  if ((supported & HWY_AVX3) != 0) targets.push_back({"AVX-512", &N_AVX3::kKernels});
  if ((supported & HWY_AVX2) != 0) targets.push_back({"AVX2", &N_AVX2::kKernels});
  return targets;
}

#else

namespace N_NEON {
extern const SimdKernels kKernels;
}

std::vector<SimdTarget> SupportedSimdTargets() {
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return {};
  return {{"NEON", &N_NEON::kKernels}};
}

#endif

}  // namespace ropewalk
