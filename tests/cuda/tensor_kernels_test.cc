// The tensor service's routines and library calls, against the CPU's.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "tests/kernels/scenarios.h"

namespace ropewalk::tensor {

// Only the simulator defines it, and adds a device while it lives.
[[gnu::weak]] std::shared_ptr<void> SecondSimulatedDevice();

namespace {

TEST(TensorKernels, MatchTheCpus) {
  const auto cpu = kernels::cpu::OpenCpu({}).value();
  const auto gpu = kernels::cuda::Open({}).value();
  for (const kernels::Scenario& scenario : kernels::Scenarios(35)) {
    SCOPED_TRACE(scenario.name);
    kernels::Rig expected(*cpu);
    kernels::Rig actual(*gpu);
    ASSERT_EQ(scenario.run(expected), OkStatus());
    ASSERT_EQ(scenario.run(actual), OkStatus());
    ASSERT_EQ(actual.results.size(), expected.results.size());
    const auto [wrong, right] =
        std::ranges::mismatch(actual.results, expected.results, [&](double a, double b) {
          return std::abs(scenario.signs_are_free ? std::abs(a) - std::abs(b) : a - b) <=
                 scenario.tolerance;
        });
    EXPECT_TRUE(wrong == actual.results.end())
        << "[" << wrong - actual.results.begin() << "] is " << *wrong << ", not " << *right;
  }
}

TEST(TensorKernels, CollectAmongTwoGpus) {
  const auto second = &SecondSimulatedDevice != nullptr ? SecondSimulatedDevice() : nullptr;
  if (kernels::cuda::ListDevices().value().size() < 2) GTEST_SKIP() << "it needs two GPUs";
  const std::unique_ptr<kernels::Device> gpus[] = {kernels::cuda::Open({0}).value(),
                                                   kernels::cuda::Open({1}).value()};
  const auto collect = [&]<typename T>(Collective kind, Type type, int64_t count,
                                       T scale) -> StatusOr<std::vector<double>> {
    kernels::Rig rigs[] = {kernels::Rig(*gpus[0]), kernels::Rig(*gpus[1])};
    const int results = kind == Collective::kGather ? 4 : 2;
    const kernels::Device::Member members[] = {
        {gpus[0].get(), rigs[0].Put<T>({2 * scale, -3 * scale}), rigs[0].Random<T>(results)},
        {gpus[1].get(), rigs[1].Put<T>({-5 * scale, 7 * scale}), rigs[1].Random<T>(results)}};
    RW_RETURN_IF_ERROR(gpus[0]->Collect(kind, type, count, members));
    for (int i = 0; i < 2; ++i) rigs[i].Report(static_cast<T*>(members[i].to), results);
    EXPECT_EQ(rigs[0].results, rigs[1].results);
    return rigs[0].results;
  };
  using Numbers = std::vector<double>;
  const StatusOr<Numbers> sums = collect(Collective::kSum, Type::kF32, 2, 0.5F);
  if (absl::IsUnavailable(sums.status()) && second == nullptr) GTEST_SKIP() << sums.status();
  EXPECT_EQ(sums.value(), (Numbers{-1.5, 2}));
  EXPECT_EQ(collect(Collective::kSum, Type::kC128, 1, 1.0).value(), (Numbers{-3, 4}));
  EXPECT_EQ(collect(Collective::kProduct, Type::kF64, 2, 1.0).value(), (Numbers{-10, -21}));
  EXPECT_EQ(collect(Collective::kMin, Type::kS32, 2, 1).value(), (Numbers{-5, -3}));
  EXPECT_EQ(collect(Collective::kMax, Type::kU32, 2, 1).value(), (Numbers{-5, -3}));
  EXPECT_EQ(collect(Collective::kGather, Type::kS16, 4, 1).value(), (Numbers{2, -3, -5, 7}));
  EXPECT_TRUE(absl::IsUnavailable(collect(Collective::kMax, Type::kF32, 2, 1.0F).status()));
  EXPECT_TRUE(absl::IsUnavailable(collect(Collective::kSum, Type::kS16, 4, 1).status()));
}

}  // namespace
}  // namespace ropewalk::tensor
