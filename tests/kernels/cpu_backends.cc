#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/simd_targets.h"
#include "tests/kernels/conformance.h"

namespace ropewalk {

std::vector<std::unique_ptr<Backend>> BackendsUnderTest(int threads) {
  std::vector<std::unique_ptr<Backend>> backends;
  for (const SimdTarget& target : SupportedSimdTargets()) {
    backends.push_back(MakeCpuBackend(threads, target.name).value());
  }
  EXPECT_FALSE(backends.empty());
  return backends;
}

bool BackendsAreSimulated() { return false; }

}  // namespace ropewalk
