// A kernel launch as a value, which can be kept, compared and started later.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstring>
#include <optional>
#include <type_traits>

#include "kernels/quant/dtype.h"

namespace ropewalk::kernels::cuda::inline common {

struct Grid {
  int x = 1, y = 1, z = 1;
  bool operator==(const Grid&) const = default;
};

// What a benchmark calls a launch. The sizes are 0 where they say nothing of its cost.
struct KernelLabel {
  const char* kernel;
  std::optional<DType> type;  // of its weights or cache
  int tokens = 0;
  int columns = 0;  // of its input
  int rows = 0;     // of its weights
};

class KernelLaunch {
 public:
  // A kernel takes one struct, which has operator==.
  template <typename Params>
  KernelLaunch(KernelLabel label, void (*kernel)(Params), Grid grid, int threads,
               const Params& params, size_t shared_bytes = 0)
      : label_(label),
        kernel_(reinterpret_cast<void (*)()>(kernel)),
        grid_(grid),
        threads_(threads),
        shared_bytes_(shared_bytes),
        start_(&StartAs<Params>),
        same_params_(&SameAs<Params>) {
    static_assert(sizeof(Params) <= sizeof(params_) && std::is_trivially_copyable_v<Params>);
    std::memcpy(params_, &params, sizeof(params));
#if defined(RW_SIMULATED_CUDA)
    simt::RegisterKernel(kernel);
#endif
  }

  const KernelLabel& label() const { return label_; }
  const Grid& grid() const { return grid_; }
  bool empty() const { return grid_.x == 0 || grid_.y == 0 || grid_.z == 0; }
  cudaError_t Start(cudaStream_t stream) const { return start_(*this, stream); }

  // Adds a node that follows `last`, unless that is null, and takes its place.
  cudaError_t Append(cudaGraph_t graph, cudaGraphNode_t& last) const {
    void* params = nullptr;
    const cudaKernelNodeParams node = AsNode(params);
    cudaGraphNode_t before = last;
    return before != nullptr ? cudaGraphAddKernelNode(&last, graph, &before, 1, &node)
                             : cudaGraphAddKernelNode(&last, graph, nullptr, 0, &node);
  }

  // Takes the place of a node, in the graph's later launches.
  cudaError_t Replace(cudaGraphExec_t graph, cudaGraphNode_t replaced) const {
    void* params = nullptr;
    const cudaKernelNodeParams node = AsNode(params);
    return cudaGraphExecKernelNodeSetParams(graph, replaced, &node);
  }

  bool operator==(const KernelLaunch& other) const {
    return kernel_ == other.kernel_ && grid_ == other.grid_ && threads_ == other.threads_ &&
           shared_bytes_ == other.shared_bytes_ && same_params_(*this, other);
  }

 private:
  // The result points to `params`.
  cudaKernelNodeParams AsNode(void*& params) const {
    params = const_cast<std::byte*>(params_);
    cudaKernelNodeParams node = {};
    node.func = reinterpret_cast<void*>(kernel_);
    node.gridDim = dim3(grid_.x, grid_.y, grid_.z);
    node.blockDim = dim3(threads_);
    node.sharedMemBytes = static_cast<unsigned>(shared_bytes_);
    node.kernelParams = &params;
    return node;
  }

  template <typename Params>
  Params ParamsAs() const {
    Params params;
    std::memcpy(&params, params_, sizeof(params));
    return params;
  }

  template <typename Params>
  static cudaError_t StartAs(const KernelLaunch& launch, cudaStream_t stream) {
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(launch.grid_.x, launch.grid_.y, launch.grid_.z);
    config.blockDim = dim3(launch.threads_);
    config.dynamicSmemBytes = launch.shared_bytes_;
    config.stream = stream;
    return cudaLaunchKernelEx(&config, reinterpret_cast<void (*)(Params)>(launch.kernel_),
                              launch.ParamsAs<Params>());
  }

  template <typename Params>
  static bool SameAs(const KernelLaunch& a, const KernelLaunch& b) {
    return a.ParamsAs<Params>() == b.ParamsAs<Params>();
  }

  KernelLabel label_;
  void (*kernel_)();
  Grid grid_;
  int threads_;
  size_t shared_bytes_;
  cudaError_t (*start_)(const KernelLaunch&, cudaStream_t);
  bool (*same_params_)(const KernelLaunch&, const KernelLaunch&);
  std::byte params_[256];
};

}  // namespace ropewalk::kernels::cuda::inline common
