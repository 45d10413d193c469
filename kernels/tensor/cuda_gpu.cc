#include "kernels/tensor/cuda_gpu.h"

#include <cuda_runtime.h>

#include <mutex>

#include "kernels/cuda/queue.h"
#include "kernels/tensor/cuda_kernels.h"
#if __has_include("kernels/tensor/heavy/gpu_heavy.h")
#include "kernels/tensor/heavy/gpu_heavy.h"
#define RW_HAS_HEAVY
#endif

namespace ropewalk::tensor {
namespace {

using cuda::ToStatus;

class CudaGpu final : public Gpu, public std::enable_shared_from_this<CudaGpu> {
 public:
  CudaGpu(int index, cudaStream_t stream) : index_(index), stream_(stream) {}

  ~CudaGpu() override {
    Wait().IgnoreError();
    heavy_.reset();
    cudaStreamDestroy(stream_);
  }

  int64_t FreeMemory() override {
    size_t free = 0;
    size_t total = 0;
    return Bind().ok() && cudaMemGetInfo(&free, &total) == cudaSuccess ? free : 0;
  }

  // In stream order, because cudaFree would wait for the whole GPU, and so for generation.
  StatusOr<Buffer> Allocate(int64_t bytes) override {
    RW_RETURN_IF_ERROR(Bind());
    void* memory = nullptr;
    cudaError_t error = cudaMallocAsync(&memory, bytes, stream_);
    if (error == cudaErrorMemoryAllocation) {
      // Memory that was dropped comes back only once the work before it has run.
      RW_RETURN_IF_ERROR(Wait());
      error = cudaMallocAsync(&memory, bytes, stream_);
    }
    RW_RETURN_IF_ERROR(ToStatus(error, "allocate"));
    return Buffer(static_cast<std::byte*>(memory), [self = shared_from_this()](std::byte* freed) {
      if (self->Bind().ok()) cudaFreeAsync(freed, self->stream_);
    });
  }

  Status Upload(std::span<const std::byte> host, void* device) override {
    return CopyAndWait(device, host.data(), host.size(), cudaMemcpyHostToDevice);
  }

  Status Download(const void* device, std::span<std::byte> host) override {
    return CopyAndWait(host.data(), device, host.size(), cudaMemcpyDeviceToHost);
  }

  Status Wait() override {
    RW_RETURN_IF_ERROR(Bind());
    return ToStatus(cudaStreamSynchronize(stream_), "run tensor ops");
  }

  Status Copy(const void* from, int from_gpu, void* to, int64_t bytes) override {
    RW_RETURN_IF_ERROR(Bind());
    return ToStatus(cudaMemcpyPeerAsync(to, index_, from, from_gpu, bytes, stream_), "copy a tensor");
  }

  Status Launch(KernelId id, const void* kernel, int64_t count) override {
    RW_RETURN_IF_ERROR(Bind());
    return ToStatus(StartKernel(id, kernel, count, stream_), "start a kernel");
  }

  HeavyKernels& heavy() override {
#ifdef RW_HAS_HEAVY
    std::call_once(heavy_made_, [&] { heavy_ = MakeGpuHeavyKernels(index_, stream_); });
#endif
    return *heavy_;
  }

 private:
  Status Bind() const { return ToStatus(cudaSetDevice(index_), "select the device"); }

  Status CopyAndWait(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    RW_RETURN_IF_ERROR(Bind());
    if (bytes > 0) {
      RW_RETURN_IF_ERROR(ToStatus(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copy a tensor"));
    }
    return Wait();
  }

  int index_;
  cudaStream_t stream_;
  std::once_flag heavy_made_;
  std::shared_ptr<HeavyKernels> heavy_;
};

}  // namespace

StatusOr<std::shared_ptr<Gpu>> OpenCudaGpu(int index) {
  RW_RETURN_IF_ERROR(ToStatus(cudaSetDevice(index), "select the device"));
  cudaStream_t stream = nullptr;
  RW_RETURN_IF_ERROR(
      ToStatus(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream"));
  return std::make_shared<CudaGpu>(index, stream);
}

}  // namespace ropewalk::tensor
