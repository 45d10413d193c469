// Times work on the first GPU by its own events.
#pragma once

#include <cuda_runtime.h>

#include <functional>
#include <span>

#include "kernels/backend.h"
#include "kernels/cuda/common/launch.h"

namespace ropewalk {

struct Timing {
  double seconds = 0;
  double bytes = 0;  // that must be read or written, or 0 if latency is the bound
  double operations = 0;
};

class GpuTimer {
 public:
  // `spill_bytes` is more than the card's caches hold.
  static StatusOr<std::unique_ptr<GpuTimer>> Open(kernels::Backend& backend, int repeats,
                                                  int64_t spill_bytes);
  GpuTimer(const GpuTimer&) = delete;
  ~GpuTimer();

  // Untimed, one by one.
  Status Run(std::span<const kernels::cuda::KernelLaunch> launches);
  // As one graph.
  StatusOr<double> Seconds(std::span<const kernels::cuda::KernelLaunch> launches);

  // The two ceilings: a large copy, and cuBLAS on random f16 matrices of this size.
  StatusOr<Timing> Copy();
  StatusOr<Timing> Cublas(int size);

 private:
  GpuTimer(kernels::Backend& backend, int repeats, int64_t spill_bytes)
      : backend_(backend), repeats_(repeats), spill_bytes_(spill_bytes) {}
  Status StartCopy();
  // The median, after one run to warm up.
  StatusOr<double> Time(const std::function<Status()>& start);

  kernels::Backend& backend_;
  int repeats_;
  int64_t spill_bytes_;
  Buffer spill_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t begun_ = nullptr;
  cudaEvent_t ended_ = nullptr;
};

// Repeats the pattern over device memory.
void FillWith(std::span<const std::byte> pattern, kernels::Backend& backend, std::byte* memory,
              int64_t bytes);

}  // namespace ropewalk
