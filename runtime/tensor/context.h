// Where one caller's ops run, and when they must stop.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <utility>

#include "base/status.h"
#include "runtime/tensor/tensor.h"

namespace ropewalk::tensor {

// Cheap to make. One thread uses it at a time.
class Context {
 public:
  using Clock = std::chrono::steady_clock;

  // `cancelled` is polled between slices of work, on the caller's thread.
  explicit Context(Device& device, Clock::time_point deadline = Clock::time_point::max(),
                   std::function<bool()> cancelled = nullptr)
      : device_(&device), deadline_(deadline), cancelled_(std::move(cancelled)) {}

  Device& device() const { return *device_; }
  // The same limits on another device.
  Context On(Device& device) const { return Context(device, deadline_, cancelled_); }

  // Cancelled or DeadlineExceeded once the work should stop.
  Status Check() const;

  // Counted against the device's quota.
  StatusOr<Tensor> Allocate(Spec spec) const { return Tensor::Allocate(*device_, std::move(spec)); }

  // The rest is for the CPU. A body's `thread` is below this.
  int threads() const;
  // Calls body(begin, end, thread) on ranges that cover 0 to `count`, where an item takes about
  // `item_nanos`. Under 50 microseconds of work runs on the caller alone. More takes turns on the
  // compute pool, a few milliseconds at a time, with a Check before each. Ranges depend on the
  // thread count, so results must not depend on ranges.
  Status ParallelFor(int64_t count, double item_nanos,
                     absl::FunctionRef<void(int64_t begin, int64_t end, int thread)> body) const;

 private:
  Device* device_;
  Clock::time_point deadline_;
  std::function<bool()> cancelled_;
};

}  // namespace ropewalk::tensor
