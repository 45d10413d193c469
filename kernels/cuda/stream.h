// A GPU's memory, and the streams that use it.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "base/status.h"
#include "kernels/ops/operands.h"

namespace ropewalk::kernels::cuda {

// The one account of a card, which models, tensors and graphs all draw on. Models and tensors may
// take all but a reserve. Of that, a hundredth of the card is for graphs, and the rest for what the
// driver and NVIDIA's libraries allocate unasked, such as kernels' code.
//
// Thread-safe. The device must be current on the caller's thread.
class DeviceMemory {
 public:
  static DeviceMemory& Of(int device);
  static int64_t ReserveOf(int64_t card_bytes);

  // The reserve counts as free, whatever graphs have taken of it. Waits for the whole device.
  int64_t FreeBytes();
  bool HasHoldersBesides(const void* holder);

  StatusOr<Buffer> Allocate(const void* holder, int64_t bytes,
                            const std::function<cudaError_t(void**)>& allocate,
                            std::function<void(void*)> free);

  bool TakeForGraph(int64_t bytes);
  void ReturnFromGraph(int64_t bytes);

 private:
  std::mutex mutex_;
  std::map<const void*, int64_t> buffers_;  // how many each holder has
  int64_t graph_bytes_ = 0;
  // What may be allocated before the driver is asked again, which is too slow for every tensor.
  int64_t credit_ = 0;
};

// One Device's stream, and its part of the account. Buffers keep it after the Device has gone.
// Thread-safe.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  explicit Stream(int device) : device_(device), memory_(DeviceMemory::Of(device)) {}
  ~Stream();

  // Makes the device current on this thread. The first call sets it up, which takes memory that an
  // unused GPU should not lose.
  Status Bind();
  cudaStream_t handle() const { return handle_; }  // after Bind
  DeviceMemory& memory() const { return memory_; }

  Status Wait();
  Status CopyAndWait(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);

  // Neither clears. Freeing the first waits for the whole GPU, and so for generation.
  StatusOr<Buffer> Allocate(int64_t bytes);
  StatusOr<Buffer> AllocateInOrder(int64_t bytes);

 private:
  const int device_;
  DeviceMemory& memory_;
  std::mutex mutex_;
  cudaStream_t handle_ = nullptr;
};

}  // namespace ropewalk::kernels::cuda
