// The check of a GPU's kernels, on a sound simulated device and on faulty ones.
#include <gmock/gmock.h>

#include <cmath>

#include "kernels/cuda/cuda_backend.h"
#include "runtime/check/checked_device.h"
#include "tests/simt/simulator.h"

namespace ropewalk {
namespace {

class KernelCheck : public testing::Test {
 protected:
  ~KernelCheck() override {
    simt::Reset();
    simt::SpoilTensorCores(false);
  }

  static std::vector<check::Finding> Check(const check::KernelUse& use) {
    return check::CheckKernels(*kernels::cuda::MakeBackend({}).value(), use).value();
  }

  static std::string Refusal(const check::KernelUse& use) {
    return std::string(Message(check::Verdict("cuda:0", Check(use))));
  }
};

TEST_F(KernelCheck, ASoundDeviceGivesTheCpusBits) {
  const std::vector<check::Finding> findings = Check(check::KernelUse::Everything());
  EXPECT_GT(findings.size(), 200);
  for (const check::Finding& finding : findings) {
    EXPECT_EQ(finding.status, OkStatus()) << finding.kernel;
    EXPECT_EQ(finding.difference, 0) << finding.kernel;
  }
  EXPECT_GT(simt::ReadCounters().graph_launches, 0);
}

TEST_F(KernelCheck, OnlyTheKernelsInUseCount) {
  simt::SpoilTensorCores(true);
  EXPECT_EQ(Refusal({.weights = {{DType::kF16}}}), "");
  EXPECT_THAT(Refusal({.weights = {{DType::kF16}, {DType::kQ6_K}}}),
              testing::ContainsRegex("matmul Q6_K, batch of 125.*value 0 of"));
  EXPECT_THAT(Refusal({.weights = {{DType::kF16, /*rounded=*/true}}}),
              testing::HasSubstr("matmul F16 rounded"));
  EXPECT_THAT(Refusal({.attention = {{DType::kF16, 64}}}), testing::HasSubstr("attention F16"));
}

TEST_F(KernelCheck, AKernelThatFaultsIsNamedAndEndsTheCheck) {
  simt::InjectFault(2);
  const std::vector<check::Finding> findings = Check({.weights = {{DType::kF16}}});
  ASSERT_EQ(findings.size(), 3);
  EXPECT_THAT(std::string(Message(check::Verdict("cuda:0", findings))),
              testing::ContainsRegex("RmsNorm of 4500.*injected fault"));
}

TEST_F(KernelCheck, AFullCardIsNotCalledFaultyWhereverItRunsOut) {
  for (const int mebibytes : {136, 141, 142, 143}) {
    simt::Reset(1, mebibytes << 20);
    const Status verdict = check::Verdict(
        "cuda:0", Check({.weights = {{DType::kQ8_0}}, .attention = {{DType::kF32, 512, 8}}}));
    EXPECT_TRUE(absl::IsResourceExhausted(verdict)) << verdict;
  }
}

TEST(Findings, ANanOrOneWrongValueFails) {
  const std::vector expected = {1.0, -100.0};
  EXPECT_EQ(check::Compare("k", std::vector{1.5, -100.0}, expected, 0.01).status, OkStatus());
  for (const double wrong : {2.5, double{NAN}, double{INFINITY}}) {
    EXPECT_TRUE(
        absl::IsDataLoss(check::Compare("k", std::vector{wrong, -100.0}, expected, 0.01).status));
  }
}

}  // namespace
}  // namespace ropewalk
