#include "kernels/tensor/heavy/cpu/slices.h"

#include <algorithm>

namespace ropewalk::heavy {
namespace {

// Less than this is not worth handing to another thread.
constexpr double kTaskCost = 64 << 10;
// A single item that costs more would keep generation waiting, so it does not take the pool.
constexpr double kLargestPooledCost = 8.0 * Slices::kSliceCost;

}  // namespace

Status Slices::ForEach(int64_t items, double cost,
                       absl::FunctionRef<void(int64_t, int64_t)> body) const {
  if (items == 0) return OkStatus();
  cost = std::max(cost, 1.0);
  const auto task_items = static_cast<int64_t>(std::max(1.0, kTaskCost / cost));
  if (pool_ == nullptr || items <= task_items || cost > kLargestPooledCost) {
    for (int64_t begin = 0; begin < items; begin += task_items) {
      RW_RETURN_IF_ERROR(Check());
      body(begin, std::min(begin + task_items, items));
    }
    return OkStatus();
  }
  const auto tasks_each =
      static_cast<int64_t>(std::max(1.0, kSliceCost / std::max(cost, kTaskCost)));
  const int64_t slice_items = task_items * tasks_each * threads();
  for (int64_t first = 0; first < items; first += slice_items) {
    RW_RETURN_IF_ERROR(Check());
    const int64_t end = std::min(first + slice_items, items);
    pool_->ParallelFor(static_cast<int>(DivideUp(end - first, task_items)), [&](int task, int) {
      const int64_t begin = first + task * task_items;
      body(begin, std::min(begin + task_items, end));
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

}  // namespace ropewalk::heavy
