// tests/e2e/heavy checks the values against NumPy, on the best instruction set.
#include "kernels/tensor/heavy/cpu/cpu_kernels.h"

#include <gtest/gtest.h>

#include "kernels/cpu/simd_kernels.h"
#include "tests/runtime/tensor/heavy/scenarios.h"

namespace ropewalk::heavy {
namespace {

TEST(CpuKernels, GiveTheSameBitsOnAnyInstructionSetAndNumberOfThreads) {
  for (const Scenario& scenario : Scenarios(135)) {
    Rig first(*CpuKernels(1, "").value());
    ASSERT_EQ(scenario.run(first), OkStatus());
    int threads = 2;
    for (const SimdTarget& target : SupportedSimdTargets()) {
      Rig other(*CpuKernels(threads++, target.name).value());
      ASSERT_EQ(scenario.run(other), OkStatus());
      EXPECT_TRUE(other.results == first.results) << scenario.name << " on " << target.name;
    }
  }
}

TEST(CpuKernels, StopAtWhicheverCheckFails) {
  for (const Scenario& scenario : Scenarios(70)) {
    Rig whole(*CpuKernels(1, "").value());
    ASSERT_EQ(scenario.run(whole), OkStatus());
    ASSERT_GT(whole.checks, 0) << scenario.name;
    for (int64_t allowed = 0; allowed < whole.checks; allowed = 2 * allowed + 1) {
      Rig cut(whole.kernels);
      cut.allowed_checks = allowed;
      EXPECT_TRUE(absl::IsCancelled(scenario.run(cut))) << scenario.name;
      EXPECT_EQ(cut.checks, allowed + 1) << scenario.name;
    }
  }
}

TEST(CpuKernels, CutALongSumIntoSlices) {
  constexpr int64_t kSide = 256;
  constexpr int64_t kDepth = 32768;
  Rig rig(*CpuKernels(1, "").value());
  const ProductOperand same_lines = {rig.Random<int8_t>(kDepth), 0, 0, 1};
  ASSERT_EQ(rig.kernels.Multiply({ProductType::kS8, 1, kSide, kSide, kDepth, same_lines, same_lines,
                                  rig.Random<int32_t>(kSide * kSide), 0, kSide},
                                 rig),
            OkStatus());
  EXPECT_GE(rig.checks, 8);
}

}  // namespace
}  // namespace ropewalk::heavy
