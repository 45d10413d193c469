// The tensor service's heavy kernels and library calls, against the CPU's.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/tensor/cuda_gpu.h"
#include "kernels/tensor/heavy/cpu/cpu_kernels.h"
#include "kernels/tensor/heavy/gpu_kernels.h"
#include "tests/runtime/tensor/heavy/scenarios.h"

namespace ropewalk::heavy {

// Only the simulator defines it, and adds a device while it lives.
[[gnu::weak]] std::shared_ptr<void> SecondSimulatedDevice();

namespace {

TEST(HeavyKernels, MatchTheCpus) {
  const std::shared_ptr<tensor::Gpu> gpu = tensor::OpenCudaGpu(0);
  for (const Scenario& scenario : Scenarios(35)) {
    SCOPED_TRACE(scenario.name);
    Rig expected(*CpuKernels(1, "").value());
    Rig actual(gpu->heavy(), gpu.get());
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

TEST(HeavyKernels, CollectAmongTwoGpus) {
  using tensor::Collective;
  using tensor::Type;
  const auto second = &SecondSimulatedDevice != nullptr ? SecondSimulatedDevice() : nullptr;
  if (cuda::ListDevices().value().size() < 2) GTEST_SKIP() << "it needs two GPUs";
  const std::shared_ptr<tensor::Gpu> gpus[] = {tensor::OpenCudaGpu(0), tensor::OpenCudaGpu(1)};
  const auto collect = [&]<typename T>(Collective kind, Type type, int64_t count,
                                       T scale) -> StatusOr<std::vector<double>> {
    Rig rigs[] = {Rig(gpus[0]->heavy(), gpus[0].get()), Rig(gpus[1]->heavy(), gpus[1].get())};
    const int results = kind == Collective::kGather ? 4 : 2;
    const tensor::HeavyKernels::Member members[] = {
        {&gpus[0]->heavy(), rigs[0].Put<T>({2 * scale, -3 * scale}), rigs[0].Random<T>(results)},
        {&gpus[1]->heavy(), rigs[1].Put<T>({-5 * scale, 7 * scale}), rigs[1].Random<T>(results)}};
    RW_RETURN_IF_ERROR(gpus[0]->heavy().Collect(kind, type, count, members));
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
}  // namespace ropewalk::heavy
