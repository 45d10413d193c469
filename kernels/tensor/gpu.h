// One GPU, as the CUDA plug-in offers it to tensor ops. This header needs no CUDA Toolkit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/status.h"
#include "kernels/operands.h"

namespace ropewalk::tensor {

class HeavyKernels;
enum class KernelId : uint8_t;

// Thread-safe. All work goes in order to one stream, which no model uses.
class Gpu {
 public:
  virtual ~Gpu() = default;

  // Not cleared. It may be dropped while work that uses it is still queued.
  virtual StatusOr<Buffer> Allocate(int64_t bytes) = 0;

  // These three wait for all earlier work, and report its errors.
  virtual Status Upload(std::span<const std::byte> host, void* device) = 0;
  virtual Status Download(const void* device, std::span<std::byte> host) = 0;
  virtual Status Wait() = 0;

  // Queues a copy from this GPU or another, where the bytes must be ready.
  virtual Status Copy(const void* from, int from_gpu, void* to, int64_t bytes) = 0;
  // Queues kernel(i) for each i below `count`. `kernel` points to the struct that `id` stands for.
  virtual Status Launch(KernelId id, const void* kernel, int64_t count) = 0;

  virtual HeavyKernels& heavy() = 0;
};

}  // namespace ropewalk::tensor
