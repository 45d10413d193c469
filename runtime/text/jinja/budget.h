// The limits on a template, and the meter that holds one rendering to them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace ropewalk::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr int kMaxSyntaxNesting = 100;     // tags and brackets inside one another
inline constexpr int kMaxExpressionHeight = 500;  // a + b + c has height 3
inline constexpr int kMaxEvaluationDepth = 1000;  // tags, operators and macro calls in progress
inline constexpr int kMaxValueDepth = 128;        // lists and dicts inside one another
inline constexpr int64_t kMaxRange = 100'000;     // as in Jinja's sandbox
inline constexpr size_t kMaxTextBytes = size_t{64} << 20;

struct Limits {
  uint64_t steps = 100'000'000;
  size_t memory_bytes = size_t{512} << 20;
};

// Meters all that this thread does with values for as long as it lives. Values made under a
// budget must be destroyed before it. Without one, as while parsing, nothing is metered.
class Budget {
 public:
  explicit Budget(Limits limits = {});
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  // A step is about the work of evaluating one operator.
  static void Spend(uint64_t steps = 1);
  // For bytes handled in bulk, by memcpy and its kin.
  static void SpendOnCopy(size_t bytes) { Spend(1 + bytes / 64); }
  // For bytes looked at one by one.
  static void SpendOnScan(size_t bytes) { Spend(1 + bytes / 8); }

  static void* Allocate(size_t bytes);
  static void Free(void* memory, size_t bytes) noexcept;

  // Keeps `object` until the budget ends, which it must have.
  static void Keep(std::shared_ptr<void> object);

 private:
  Limits limits_;
  Budget* outer_;
  uint64_t steps_ = 0;
  size_t memory_bytes_ = 0;
  std::vector<std::shared_ptr<void>> kept_;
};

template <typename T>
struct MeteredAllocator {
  using value_type = T;

  MeteredAllocator() = default;
  template <typename U>
  MeteredAllocator(const MeteredAllocator<U>&) {}  // NOLINT(google-explicit-constructor)

  // NOLINTBEGIN(bugprone-sizeof-expression): T may be a pointer.
  T* allocate(size_t count) { return static_cast<T*>(Budget::Allocate(count * sizeof(T))); }
  void deallocate(T* memory, size_t count) {
    Budget::Free(static_cast<void*>(memory), count * sizeof(T));
  }
  // NOLINTEND(bugprone-sizeof-expression)
  bool operator==(const MeteredAllocator&) const = default;
};

template <typename T>
using Vector = std::vector<T, MeteredAllocator<T>>;

template <typename T, typename... Args>
std::shared_ptr<T> MakeMetered(Args&&... args) {
  return std::allocate_shared<T>(MeteredAllocator<T>(), std::forward<Args>(args)...);
}

// Counts one level of recursion while it lives.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit, const char* what);
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

 private:
  int& depth_;
};

}  // namespace ropewalk::jinja
