// Runs a loop on the compute pool a few milliseconds at a time, so that generation gets its turn in
// between and a cancelled call stops.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <cstdint>
#include <functional>

#include "base/status.h"

namespace ropewalk::kernels {

class ThreadPool;

// When a caller's work must stop.
struct StopCondition {
  using Clock = std::chrono::steady_clock;

  // Cancelled or DeadlineExceeded from then on.
  Status Check() const;

  Clock::time_point deadline = Clock::time_point::max();
  std::function<bool()> cancelled;  // polled between slices, on the caller's thread
};

// Costs are about the CPU's cycles.
class Slices {
 public:
  // What one thread works before the pool is given back.
  static constexpr int64_t kSliceCost = 4 << 20;

  // Without a pool, everything runs on the caller's thread. Without `stop`, a loop is one slice.
  explicit Slices(ThreadPool* pool = nullptr, const StopCondition* stop = nullptr)
      : pool_(pool), stop_(stop) {}

  int threads() const;
  Status Check() const { return stop_ != nullptr ? stop_->Check() : OkStatus(); }

  // Calls body(begin, end) on runs of the items, with a Check before each slice. `cost` is that of
  // one item. Runs of a given length always go to the pool. With 0, they are the shortest that
  // are worth handing to another thread.
  Status ForEach(int64_t items, double cost, absl::FunctionRef<void(int64_t, int64_t)> body,
                 int64_t run_items = 0) const;

  // For items that have loops of their own. Cheap ones run side by side, and others in turn.
  Status ForEachNested(int64_t items, double cost,
                       absl::FunctionRef<Status(int64_t, const Slices&)> body) const;

 private:
  ThreadPool* pool_;
  const StopCondition* stop_;
};

}  // namespace ropewalk::kernels
