// Gives each item of a kernel's work a GPU thread.
#include <algorithm>

#include "kernels/cuda/tensor/launches.h"
#include "kernels/ops/tensor/indexing.h"
#include "kernels/ops/tensor/interpreter.h"
#include "kernels/ops/tensor/random.h"
#include "kernels/ops/tensor/range_kernels.h"
#include "kernels/ops/tensor/search.h"
#include "kernels/ops/tensor/sort.h"
#include "kernels/ops/tensor/unfold.h"

namespace ropewalk::kernels::cuda::tensors {
namespace {

constexpr int64_t kThreads = 128;
constexpr int64_t kMaxBlocks = 1 << 20;

template <typename Kernel>
struct Work {
  Kernel kernel;
  int64_t count;
};

// Without __grid_constant__, each thread would copy the arguments before indexing into them.
template <typename Kernel>
__global__ void RunItems(const __grid_constant__ Work<Kernel> work) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < work.count;
       item += threads) {
    if constexpr (tensor::RangeKernel<Kernel>) {
      work.kernel(item, item + 1);
    } else {
      RunItem(work.kernel, item);
    }
  }
}

template <typename Kernel>
cudaError_t Start(const Kernel& kernel, int64_t count, cudaStream_t stream) {
  cudaLaunchConfig_t config = {};
  config.blockDim = dim3(std::min(kThreads, RoundUp<int64_t>(count, 32)));
  config.gridDim = dim3(std::min(kMaxBlocks, DivideUp(count, kThreads)));
  config.stream = stream;
  return cudaLaunchKernelEx(&config, RunItems<Kernel>, Work<Kernel>{kernel, count});
}

}  // namespace

cudaError_t StartItems(tensor::Kernel kernel, int64_t count, cudaStream_t stream) {
  return std::visit([&](const auto* one) { return Start(*one, count, stream); }, kernel);
}

}  // namespace ropewalk::kernels::cuda::tensors
