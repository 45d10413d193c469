// The executor must catch each kind of mistake that it claims to.
#include <gmock/gmock.h>

#include <string>

#include "kernels/cuda/common/launch.h"
#include "kernels/cuda/common/warp.h"
#include "tests/simt/simulator.h"

namespace ropewalk::kernels::cuda {
namespace {

using testing::HasSubstr;

struct Params {
  float* data;
  bool operator==(const Params&) const = default;
};

struct alignas(16) Slots {
  float values[64];
};

class Executor : public testing::Test {
 protected:
  Executor() {
    simt::Reset();
    cudaMalloc(reinterpret_cast<void**>(&data_), sizeof(Slots));
  }
  ~Executor() override {
    simt::Reset();
    cudaFree(data_);
  }

  // Returns the error, if any.
  std::string Run(void (*kernel)(Params), Grid grid = {}, int threads = 64,
                  size_t shared = sizeof(Slots)) {
    cudaError_t error =
        KernelLaunch({"test"}, kernel, grid, threads, Params{data_}, shared).Start(nullptr);
    if (error == cudaSuccess)
      error = cudaMemcpy(&result_, data_, sizeof(Slots), cudaMemcpyDeviceToHost);
    std::string message = error == cudaSuccess ? "" : cudaGetErrorString(error);
    simt::Reset(++seed_);
    return message;
  }

  int NaNs() const {
    return std::ranges::count_if(result_.values, [](float x) { return std::isnan(x); });
  }

  float* data_ = nullptr;
  Slots result_ = {};
  unsigned seed_ = 0;
};

template <bool kBarrier>
void Reverse(Params p) {
  Shared<Slots>().values[Thread()] = static_cast<float>(Thread());
  if (kBarrier) __syncthreads();
  p.data[Thread()] = Shared<Slots>().values[63 - Thread()];
}

TEST_F(Executor, AMissingBarrierReadsPoison) {
  for (int seed = 0; seed < 10; ++seed) {
    ASSERT_EQ(Run(Reverse<true>), "");
    EXPECT_EQ(result_.values[3], 60);
    EXPECT_EQ(NaNs(), 0);
    ASSERT_EQ(Run(Reverse<false>), "");
    EXPECT_EQ(NaNs(), 32);
  }
}

template <bool kWaitFirst>
void CopyAndRead(Params p) {
  float* mine = Shared<Slots>().values + 4 * (Thread() % 16);
  if (Thread() >= 16) return;
  StartCopy16(mine, p.data + 4 * Thread());
  if (kWaitFirst) WaitForCopies();
  const float value = *mine;
  WaitForCopies();
  p.data[4 * Thread()] = value;
}

TEST_F(Executor, FreshMemoryIsPoisonAndACopyArrivesOnlyAtItsWait) {
  ASSERT_EQ(Run([](Params) {}), "");
  EXPECT_EQ(NaNs(), 64);
  cudaMemsetAsync(data_, 0, sizeof(Slots), nullptr);
  ASSERT_EQ(Run(CopyAndRead<true>), "");
  EXPECT_EQ(NaNs(), 0);
  ASSERT_EQ(Run(CopyAndRead<false>), "");
  EXPECT_EQ(NaNs(), 16);
}

TEST_F(Executor, WaitingForEarlierGroupsLeavesTheLatest) {
  cudaMemsetAsync(data_, 0, sizeof(Slots), nullptr);
  const auto copy_two = [](Params p) {
    if (Thread() > 0) return;
    float* shared = Shared<Slots>().values;
    for (const int first : {0, 4}) {
      StartCopy16(shared + first, p.data);
      CloseCopyGroup();
    }
    WaitForEarlierGroups();
    const float arrived[] = {shared[0], shared[4]};
    WaitForCopies();
    std::ranges::copy(arrived, p.data);
  };
  ASSERT_EQ(Run(copy_two), "");
  EXPECT_EQ(result_.values[0], 0);
  EXPECT_TRUE(std::isnan(result_.values[1]));
}

// Each sum has 16 terms of kA / 2 * kB, whose signs alternate, and starts from kC / 2.
template <int kA, int kB, int kC>
void MultiplyHalves(Params /*p*/) {
  const uint32_t a = ToHalves(kA / 2.0F, -kA / 2.0F);
  float sums[4] = {0, kC / 2.0F, 0, 0};
  MmaHalves(sums, {{a, a, a, a}}, ToHalves(kB, kB), ToHalves(kB, kB));
}

TEST_F(Executor, AFloatMmaTakesOnlyWhatNoTensorCoreWouldRound) {
  EXPECT_EQ(Run(MultiplyHalves<2048, 1023, 32766>), "");
  EXPECT_THAT(Run(MultiplyHalves<2048, 1023, 32768>), HasSubstr("could reach 2^24"));
  EXPECT_THAT(Run(MultiplyHalves<2048, 1024, 0>), HasSubstr("could reach 2^24"));
  EXPECT_THAT(Run(MultiplyHalves<3, 1, 0>), HasSubstr("no integer"));
  EXPECT_THAT(Run(MultiplyHalves<2, 1, 1>), HasSubstr("no integer"));
  EXPECT_THAT(Run(MultiplyHalves<0, 70000, 0>), HasSubstr("no integer"));
}

TEST_F(Executor, ReportsDivergence) {
  EXPECT_THAT(Run([](Params) {
                if (Warp() == 0) __syncthreads();
              }),
              HasSubstr("divergent barrier"));
  EXPECT_THAT(Run([](Params) { __syncthreads(Warp()); }), HasSubstr("divergent barrier"));
  EXPECT_THAT(Run([](Params) {
                if (Lane() != 5) WarpReduce(1, Plus());
              }),
              HasSubstr("lane 5"));
}

TEST_F(Executor, EnforcesLimitsAlignmentAndBounds) {
  EXPECT_THAT(Run(Reverse<true>, {1, 65536}), HasSubstr("out of range"));
  EXPECT_THAT(Run(Reverse<true>, {}, 1056), HasSubstr("out of range"));
  EXPECT_THAT(Run(Reverse<true>, {}, 64, 49 << 10), HasSubstr("48 KiB"));
  EXPECT_THAT(Run(Reverse<true>, {}, 64, 16), HasSubstr("more shared memory"));
  EXPECT_THAT(Run([](Params p) { Load16(p.data + 1); }), HasSubstr("misaligned"));
  EXPECT_THAT(Run([](Params p) { Load16(p.data + 64); }), HasSubstr("outside device memory"));
  EXPECT_THAT(Run([](Params) { *reinterpret_cast<char*>(&Shared<Slots>() + 1) = 0; }),
              HasSubstr("past shared"));
  EXPECT_DEATH(Run([](Params p) { p.data[64] = 0; }), "");
}

TEST_F(Executor, KeepsHostAndDeviceMemoryApart) {
  EXPECT_DEATH(*static_cast<volatile float*>(data_) = 0, "");
  Slots host = {};
  EXPECT_NE(cudaMemcpy(&host, data_, 4, cudaMemcpyHostToDevice), cudaSuccess);
#if __has_builtin(__builtin_clear_padding)
  EXPECT_NE(KernelLaunch({"test"}, Reverse<true>, {}, 64, Params{host.values}).Start(nullptr),
            cudaSuccess);
#endif
}

}  // namespace
}  // namespace ropewalk::kernels::cuda
