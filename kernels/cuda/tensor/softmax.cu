#include <algorithm>

#include "kernels/cuda/common/warp.h"
#include "kernels/cuda/tensor/launches.h"

namespace ropewalk::kernels::cuda::tensors {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 8192;

RW_DEVICE double Exp(double x) { return exp(x); }
using cuda::Exp;

struct Slots {
  double values[kThreads / kWarp];
};

// A block takes a run. A NaN may be lost from the largest value, but not from the sum.
template <typename T>
__global__ void __launch_bounds__(kThreads) SoftmaxKernel(tensor::Runs p) {
  T* slots = reinterpret_cast<T*>(Shared<Slots>().values);
  const int threads = blockDim.x;
  for (int64_t run = blockIdx.x; run < p.batch; run += gridDim.x) {
    const T* from = static_cast<const T*>(p.from) + run * p.length;
    T* to = static_cast<T*>(p.to) + run * p.length;
    T largest = -INFINITY;
    for (int64_t i = Thread(); i < p.length; i += threads) largest = Larger()(largest, from[i]);
    largest = BlockReduce(largest, Larger(), slots);
    T sum = 0;
    for (int64_t i = Thread(); i < p.length; i += threads) sum += to[i] = Exp(from[i] - largest);
    sum = BlockReduce(sum, Plus(), slots);
    for (int64_t i = Thread(); i < p.length; i += threads) to[i] /= sum;
  }
}

int ThreadsFor(int64_t items) {
  return static_cast<int>(std::clamp<int64_t>(RoundUp<int64_t>(items, kWarp), kWarp, kThreads));
}

}  // namespace

KernelLaunch SoftmaxOfRuns(const tensor::Runs& runs) {
  return {{"softmax"},
          runs.doubles ? SoftmaxKernel<double> : SoftmaxKernel<float>,
          {static_cast<int>(std::min(runs.batch, kMaxBlocks))},
          ThreadsFor(DivideUp<int64_t>(runs.length, 4)),
          runs,
          sizeof(Slots)};
}

}  // namespace ropewalk::kernels::cuda::tensors
