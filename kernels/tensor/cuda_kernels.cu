// Gives each item of a kernel's work a GPU thread.
#include <algorithm>

#include "kernels/tensor/cuda_kernels.h"
#include "kernels/tensor/gpu_elementwise.h"
#include "kernels/tensor/indexing.h"
#include "kernels/tensor/random.h"
#include "kernels/tensor/sort.h"

namespace ropewalk::tensor {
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
    RunItem(work.kernel, item);
  }
}

template <typename Kernel>
cudaError_t Start(const void* kernel, int64_t count, cudaStream_t stream) {
  cudaLaunchConfig_t config = {};
  config.blockDim = dim3(std::min(kThreads, RoundUp<int64_t>(count, 32)));
  config.gridDim = dim3(std::min(kMaxBlocks, DivideUp(count, kThreads)));
  config.stream = stream;
  return cudaLaunchKernelEx(&config, RunItems<Kernel>,
                            Work<Kernel>{*static_cast<const Kernel*>(kernel), count});
}

template <typename... Kernels>
cudaError_t StartOneOf(KernelId id, const void* kernel, int64_t count, cudaStream_t stream) {
  cudaError_t error = cudaErrorInvalidValue;
  ((error = id == Kernels::kId ? Start<Kernels>(kernel, count, stream) : error), ...);
  return error;
}

}  // namespace

cudaError_t StartKernel(KernelId id, const void* kernel, int64_t count, cudaStream_t stream) {
  return StartOneOf<ElementwiseKernel, CopyKernel, OffsetsKernel, ScatterKernel, SortRunsKernel,
                    MergeRunsKernel, RandomKernel>(id, kernel, count, stream);
}

}  // namespace ropewalk::tensor
