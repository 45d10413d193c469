#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/simd_targets.h"
#include "tests/kernels/conformance.h"

namespace ropewalk::kernels {

std::vector<std::unique_ptr<Backend>> BackendsUnderTest(int threads) {
  std::vector<std::unique_ptr<Backend>> backends;
  for (const cpu::SimdTarget& target : cpu::SupportedSimdTargets()) {
    backends.push_back(cpu::MakeCpuBackend(threads, target.name).value());
  }
  EXPECT_FALSE(backends.empty());
  return backends;
}

bool BackendsAreSimulated() { return false; }

}  // namespace ropewalk::kernels
