// tests/e2e/tensor/routines checks the values against NumPy, on the best instruction set.
#include <gtest/gtest.h>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/simd_targets.h"
#include "tests/kernels/scenarios.h"

namespace ropewalk::kernels {
namespace {

TEST(CpuDevice, GiveTheSameBitsOnAnyInstructionSetAndNumberOfThreads) {
  for (const Scenario& scenario : Scenarios(135)) {
    const auto one_thread = cpu::OpenCpu({}).value();
    Rig first(*one_thread);
    ASSERT_EQ(scenario.run(first), OkStatus());
    int threads = 2;
    for (const cpu::SimdTarget& target : cpu::SupportedSimdTargets()) {
      const auto cpu =
          cpu::OpenCpu({.threads = threads++, .simd_target = std::string(target.name)}).value();
      Rig other(*cpu);
      ASSERT_EQ(scenario.run(other), OkStatus());
      EXPECT_TRUE(other.results == first.results) << scenario.name << " on " << target.name;
    }
  }
}

TEST(CpuDevice, StopAtWhicheverCheckFails) {
  for (const Scenario& scenario : Scenarios(70)) {
    const auto cpu = cpu::OpenCpu({}).value();
    Rig whole(*cpu);
    ASSERT_EQ(scenario.run(whole), OkStatus());
    ASSERT_GT(whole.checks, 0) << scenario.name;
    for (int64_t allowed = 0; allowed < whole.checks; allowed = 2 * allowed + 1) {
      Rig cut(*cpu);
      cut.allowed_checks = allowed;
      EXPECT_TRUE(absl::IsCancelled(scenario.run(cut))) << scenario.name;
      EXPECT_EQ(cut.checks, allowed + 1) << scenario.name;
    }
  }
}

TEST(CpuDevice, CutALongSumIntoSlices) {
  constexpr int64_t kSide = 256;
  constexpr int64_t kDepth = 32768;
  const auto cpu = cpu::OpenCpu({}).value();
  Rig rig(*cpu);
  const tensor::ProductOperand same_lines = {rig.Random<int8_t>(kDepth), 0, 0, 1};
  ASSERT_EQ(
      rig.Compute(tensor::MatrixProduct{tensor::Type::kS8, 1, kSide, kSide, kDepth, same_lines,
                                        same_lines, rig.Random<int32_t>(kSide * kSide), 0, kSide}),
      OkStatus());
  EXPECT_GE(rig.checks, 8);
}

}  // namespace
}  // namespace ropewalk::kernels
