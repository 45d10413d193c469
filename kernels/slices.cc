#include "kernels/slices.h"

#include <algorithm>

#include "kernels/numeric/math.h"
#include "kernels/thread_pool.h"

namespace ropewalk::kernels {
namespace {

// Less than this is not worth handing to another thread.
constexpr double kRunCost = 64 << 10;
// A single item that costs more would keep generation waiting, so it does not take the pool.
constexpr double kLargestPooledCost = 8.0 * Slices::kSliceCost;

}  // namespace

Status StopCondition::Check() const {
  if (cancelled && cancelled()) return Cancelled("the call was cancelled");
  if (deadline != Clock::time_point::max() && Clock::now() > deadline) {
    return DeadlineExceeded("the call's deadline passed");
  }
  return OkStatus();
}

int Slices::threads() const { return pool_ != nullptr ? pool_->threads() : 1; }

Status Slices::ForEach(int64_t items, double cost, absl::FunctionRef<void(int64_t, int64_t)> body,
                       int64_t run_items) const {
  cost = std::max(cost, 1e-3);
  const bool pooled = run_items > 0 || (static_cast<double>(items) * cost > kRunCost && items > 1 &&
                                        cost <= kLargestPooledCost);
  if (run_items == 0) run_items = static_cast<int64_t>(std::max(1.0, kRunCost / cost));
  if (pool_ == nullptr || !pooled) {
    for (int64_t begin = 0; begin < items; begin += run_items) {
      RW_RETURN_IF_ERROR(Check());
      body(begin, std::min(begin + run_items, items));
    }
    return OkStatus();
  }
  const auto runs_each =
      static_cast<int64_t>(std::max(1.0, kSliceCost / (cost * static_cast<double>(run_items))));
  const int64_t slice_items = stop_ != nullptr ? run_items * runs_each * threads() : items;
  for (int64_t first = 0; first < items; first += slice_items) {
    RW_RETURN_IF_ERROR(Check());
    const int64_t end = std::min(first + slice_items, items);
    pool_->ParallelFor(static_cast<int>(DivideUp(end - first, run_items)), [&](int run, int) {
      const int64_t begin = first + run * run_items;
      body(begin, std::min(begin + run_items, end));
    });
  }
  return OkStatus();
}

Status Slices::ForEachNested(int64_t items, double cost,
                             absl::FunctionRef<Status(int64_t, const Slices&)> body) const {
  if (items > 1 && cost <= kSliceCost) {
    return ForEach(items, cost, [&](int64_t begin, int64_t end) {
      // Only a check can fail, and the inner loops make none.
      for (int64_t i = begin; i < end; ++i) body(i, Slices()).IgnoreError();
    });
  }
  for (int64_t i = 0; i < items; ++i) RW_RETURN_IF_ERROR(body(i, *this));
  return OkStatus();
}

}  // namespace ropewalk::kernels
