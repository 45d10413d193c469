// Runs a loop on the compute pool a few milliseconds at a time, so that generation gets its turn in
// between and a cancelled call stops.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

#include "kernels/cpu/thread_pool.h"
#include "kernels/tensor/heavy/kernels.h"

namespace ropewalk::heavy {

class Slices {
 public:
  // About the cycles that one thread works before the pool is given back.
  static constexpr int64_t kSliceCost = 4 << 20;

  // For use inside another loop's body: everything runs at once, on this thread.
  Slices() = default;
  Slices(ThreadPool& pool, Call& call) : pool_(&pool), call_(&call) {}

  int threads() const { return pool_ != nullptr ? pool_->threads() : 1; }
  Status Check() const { return call_ != nullptr ? call_->Check() : OkStatus(); }

  // Calls body(begin, end) on runs of the items. `cost` is about the cycles for one.
  Status ForEach(int64_t items, double cost, absl::FunctionRef<void(int64_t, int64_t)> body) const;

  // For items that have loops of their own. Cheap ones run side by side, and others in turn.
  Status ForEachNested(int64_t items, double cost,
                       absl::FunctionRef<Status(int64_t, const Slices&)> body) const;

 private:
  ThreadPool* pool_ = nullptr;
  Call* call_ = nullptr;
};

}  // namespace ropewalk::heavy
