#include "kernels/tensor/cuda_gpu.h"

#include <cuda_runtime.h>

#include <mutex>

#include "kernels/cuda/device_memory.h"
#include "kernels/cuda/errors.h"
#include "kernels/tensor/cuda_kernels.h"
#include "kernels/tensor/heavy/gpu_heavy.h"

namespace ropewalk::tensor {
namespace {

using cuda::ToStatus;

class CudaGpu final : public Gpu, public std::enable_shared_from_this<CudaGpu> {
 public:
  explicit CudaGpu(int index) : index_(index) {}

  ~CudaGpu() override {
    if (stream_ == nullptr) return;
    Wait().IgnoreError();
    heavy_.reset();
    cudaStreamDestroy(stream_);
  }

  // In stream order, because cudaFree would wait for the whole GPU, and so for generation.
  StatusOr<Buffer> Allocate(int64_t bytes) override {
    RW_RETURN_IF_ERROR(Bind());
    const auto allocate = [&] {
      return cuda::DeviceMemory::Of(index_).Allocate(
          this, bytes, [&](void** memory) { return cudaMallocAsync(memory, bytes, stream_); },
          [self = shared_from_this()](void* freed) {
            if (self->Bind().ok()) cudaFreeAsync(freed, self->stream_);
          });
    };
    if (StatusOr<Buffer> buffer = allocate(); !absl::IsResourceExhausted(buffer.status())) {
      return buffer;
    }
    // Memory that was dropped comes back only once the work before it has run.
    RW_RETURN_IF_ERROR(Wait());
    return allocate();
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
    return ToStatus(cudaMemcpyPeerAsync(to, index_, from, from_gpu, bytes, stream_),
                    "copy a tensor");
  }

  Status Launch(KernelId id, const void* kernel, int64_t count) override {
    RW_RETURN_IF_ERROR(Bind());
    return ToStatus(StartKernel(id, kernel, count, stream_), "start a kernel");
  }

  HeavyKernels& heavy() override {
    Bind().IgnoreError();
    std::call_once(heavy_made_, [&] { heavy_ = MakeGpuHeavyKernels(index_, stream_); });
    return *heavy_;
  }

 private:
  // The first call sets the GPU up, which takes memory on it that an unused one should not lose.
  Status Bind() {
    RW_RETURN_IF_ERROR(ToStatus(cudaSetDevice(index_), "select the device"));
    const std::lock_guard lock(mutex_);
    if (stream_ != nullptr) return OkStatus();
    return ToStatus(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
  }

  Status CopyAndWait(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    RW_RETURN_IF_ERROR(Bind());
    if (bytes > 0) {
      RW_RETURN_IF_ERROR(
          ToStatus(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copy a tensor"));
    }
    return Wait();
  }

  int index_;
  std::mutex mutex_;
  cudaStream_t stream_ = nullptr;
  std::once_flag heavy_made_;
  std::shared_ptr<HeavyKernels> heavy_;
};

}  // namespace

std::shared_ptr<Gpu> OpenCudaGpu(int index) { return std::make_shared<CudaGpu>(index); }

}  // namespace ropewalk::tensor
