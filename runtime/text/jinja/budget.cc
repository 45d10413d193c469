#include "runtime/text/jinja/budget.h"

#include "runtime/text/jinja/error.h"

namespace ropewalk::jinja {
namespace {

constexpr size_t kAllocatorOverhead = 16;

thread_local Budget* current = nullptr;

}  // namespace

Budget::Budget(Limits limits) : limits_(limits), outer_(std::exchange(current, this)) {}

Budget::~Budget() {
  kept_.clear();
  current = outer_;
}

void Budget::Spend(uint64_t steps) {
  if (current == nullptr) return;
  current->steps_ += steps;
  if (current->steps_ > current->limits_.steps) {
    FailOverLimit("rendering takes more than {} steps", current->limits_.steps);
  }
}

void* Budget::Allocate(size_t bytes) {
  if (current != nullptr) {
    SpendOnCopy(bytes);
    if (current->memory_bytes_ + bytes > current->limits_.memory_bytes) {
      FailOverLimit("rendering needs more than {} bytes of memory", current->limits_.memory_bytes);
    }
    current->memory_bytes_ += bytes + kAllocatorOverhead;
  }
  return ::operator new(bytes);
}

void Budget::Free(void* memory, size_t bytes) noexcept {
  if (current != nullptr) current->memory_bytes_ -= bytes + kAllocatorOverhead;
  ::operator delete(memory);
}

void Budget::Keep(std::shared_ptr<void> object) { current->kept_.push_back(std::move(object)); }

DepthGuard::DepthGuard(int& depth, int limit, const char* what) : depth_(depth) {
  if (depth >= limit) FailOverLimit("{} more than {} deep", what, limit);
  ++depth_;
}

}  // namespace ropewalk::jinja
