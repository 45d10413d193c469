#include "kernels/cuda/stream.h"

#include <algorithm>
#include <utility>

#include "kernels/cuda/common/errors.h"

namespace ropewalk::kernels::cuda {
namespace {

constexpr int64_t kDriverBytes = 128 << 20;
constexpr int64_t kMostCredit = 8 << 20;
constexpr int64_t kAllocationUnit = 512;

int64_t GraphAllowance(int64_t card_bytes) { return card_bytes / 100; }

// Only the driver knows what other processes, and rounding, have taken.
struct Reading {
  Reading() {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    error = cudaMemGetInfo(&free_bytes, &total_bytes);
    free = static_cast<int64_t>(free_bytes);
    total = static_cast<int64_t>(total_bytes);
  }

  cudaError_t error;
  int64_t free, total;
};

}  // namespace

DeviceMemory& DeviceMemory::Of(int device) {
  static std::mutex mutex;
  static auto* const accounts = new std::map<int, DeviceMemory>;
  const std::lock_guard lock(mutex);
  return (*accounts)[device];
}

int64_t DeviceMemory::ReserveOf(int64_t card_bytes) {
  return kDriverBytes + GraphAllowance(card_bytes);
}

int64_t DeviceMemory::FreeBytes() {
  // Dropped tensors go back to the driver only at a wait.
  cudaDeviceSynchronize();
  const std::lock_guard lock(mutex_);
  return Reading().free + graph_bytes_;
}

bool DeviceMemory::HasHoldersBesides(const void* holder) {
  const std::lock_guard lock(mutex_);
  return buffers_.size() > buffers_.count(holder);
}

StatusOr<Buffer> DeviceMemory::Allocate(const void* holder, int64_t bytes,
                                        const std::function<cudaError_t(void**)>& allocate,
                                        std::function<void(void*)> free) {
  const std::lock_guard lock(mutex_);
  if (bytes > credit_) {
    const Reading now;
    RW_RETURN_IF_ERROR(ToStatus(now.error, "read the free memory"));
    const int64_t room = std::max<int64_t>(now.free + graph_bytes_ - ReserveOf(now.total), 0);
    if (bytes > room) {
      return ResourceExhausted("{} bytes were needed, but the GPU has {} beyond its reserve of {}",
                               bytes, room, ReserveOf(now.total));
    }
    credit_ = std::min(room, bytes + kMostCredit);
  }
  void* memory = nullptr;
  if (const Status status = ToStatus(allocate(&memory), "allocate"); !status.ok()) {
    credit_ = 0;
    return WithContext(status, fmt::format("{} bytes were needed", bytes));
  }
  credit_ -= RoundUp(bytes, kAllocationUnit);
  ++buffers_[holder];
  return Buffer(static_cast<std::byte*>(memory),
                [this, holder, free = std::move(free)](std::byte* freed) {
                  free(freed);
                  const std::lock_guard lock(mutex_);
                  if (--buffers_[holder] == 0) buffers_.erase(holder);
                });
}

bool DeviceMemory::TakeForGraph(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const Reading now;
  if (graph_bytes_ + bytes > GraphAllowance(now.total) || now.free - bytes < kDriverBytes) {
    return false;
  }
  graph_bytes_ += bytes;
  return true;
}

void DeviceMemory::ReturnFromGraph(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  graph_bytes_ -= bytes;
}

Stream::~Stream() {
  if (handle_ == nullptr) return;
  Wait().IgnoreError();
  cudaStreamDestroy(handle_);
}

Status Stream::Bind() {
  RW_RETURN_IF_ERROR(ToStatus(cudaSetDevice(device_), "select the device"));
  const std::lock_guard lock(mutex_);
  if (handle_ != nullptr) return OkStatus();
  return ToStatus(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking), "create a stream");
}

Status Stream::Wait() {
  RW_RETURN_IF_ERROR(Bind());
  return ToStatus(cudaStreamSynchronize(handle_), "finish its work");
}

Status Stream::CopyAndWait(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  RW_RETURN_IF_ERROR(Bind());
  if (bytes > 0)
    RW_RETURN_IF_ERROR(ToStatus(cudaMemcpyAsync(to, from, bytes, kind, handle_), "copy"));
  return Wait();
}

StatusOr<Buffer> Stream::Allocate(int64_t bytes) {
  RW_RETURN_IF_ERROR(Bind());
  return memory_.Allocate(
      this, bytes, [bytes](void** memory) { return cudaMalloc(memory, bytes); }, cudaFree);
}

StatusOr<Buffer> Stream::AllocateInOrder(int64_t bytes) {
  RW_RETURN_IF_ERROR(Bind());
  const auto allocate = [&] {
    return memory_.Allocate(
        this, bytes, [&](void** memory) { return cudaMallocAsync(memory, bytes, handle_); },
        [self = shared_from_this()](void* freed) {
          if (self->Bind().ok()) cudaFreeAsync(freed, self->handle_);
        });
  };
  if (StatusOr<Buffer> buffer = allocate(); !absl::IsResourceExhausted(buffer.status())) {
    return buffer;
  }
  // Memory that was dropped comes back only once the work before it has run.
  RW_RETURN_IF_ERROR(Wait());
  return allocate();
}

}  // namespace ropewalk::kernels::cuda
