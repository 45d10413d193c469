// A stable merge sort of rows, on keys that order every real type.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/ops/tensor/arithmetic.h"
#include "kernels/ops/tensor/kernel.h"

namespace ropewalk::tensor::inline portable {

struct alignas(16) SortEntry {
  uint64_t key;
  int64_t index;  // where it was in its row
};

// With this in place of a choice, a search for the largest key vectorizes.
template <typename Key>
RW_SCALAR Key AllOnesIf(bool condition) {
  return Key{0} - static_cast<Key>(condition);
}

// NaN is the largest value, and the two zeros are equal. A key is as wide as its value.
template <Number T>
RW_SCALAR auto SortKey([[maybe_unused]] T x) {
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (Real<T>) {
    const auto bits = std::bit_cast<Key>(x + T{0});
    return (bits ^ (kSign | AllOnesIf<Key>((bits & kSign) != 0))) | AllOnesIf<Key>(IsNotANumber(x));
  } else if constexpr (Integer<T>) {
    return static_cast<Key>(x) ^ (std::is_signed_v<T> ? kSign : 0);
  } else {
    return Key{0};
  }
}

// Reads values[outer][length][inner], and writes entries[outer][inner][length] in sorted runs. An
// item is a run. Only the CPU takes runs that are not short.
struct SortRunsKernel {
  static constexpr int64_t kShortRun = 8;

  struct Run {
    int64_t place, count;  // in `entries`
  };

  // Calls take(its place in `entries`, its place in the run, entry) for each value in turn.
  template <typename Take>
  RW_HOST_DEVICE Run ReadRun(int64_t item, const Take& take) const {
    const int64_t runs = DivideUp(length, run);
    const int64_t row = item / runs;
    const int64_t first = item % runs * run;
    const Run read = {row * length + first, length - first < run ? length - first : run};
    const int64_t start = (row / inner * length + first) * inner + row % inner;
    VisitType(type, [&](auto element) {
      for (int64_t i = 0; i < read.count; ++i) {
        const uint64_t key = SortKey(Load(element, values, start + i * inner));
        take(read.place + i, i, SortEntry{descending ? ~key : key, first + i});
      }
    });
    return read;
  }

  const std::byte* values = nullptr;
  SortEntry* entries = nullptr;
  SortEntry* spare = nullptr;  // as many, for longer runs
  int64_t length = 0;
  int64_t inner = 0;
  int64_t run = kShortRun;
  Type type = Type::kU8;
  bool descending = false;
};

RW_SCALAR void RunItem(const SortRunsKernel& kernel, int64_t item) {
  SortEntry read[SortRunsKernel::kShortRun];
  const auto [first, count] =
      kernel.ReadRun(item, [&](int64_t, int64_t i, SortEntry entry) { read[i] = entry; });
  // Counting what goes before each key takes no branch that depends on the data.
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = 0;
    for (int64_t j = 0; j < i; ++j) place += read[j].key <= read[i].key ? 1 : 0;
    for (int64_t j = i + 1; j < count; ++j) place += read[j].key < read[i].key ? 1 : 0;
    kernel.entries[first + place] = read[i];
  }
}

// Merges each two neighbouring runs of a row. An item writes `piece` entries; `run` and `piece`
// are powers of two.
struct MergeRunsKernel {
  const SortEntry* from = nullptr;
  SortEntry* to = nullptr;
  int64_t length = 0;
  int64_t run = 0;
  int64_t piece = 0;  // at most two runs
};

RW_SCALAR void RunItem(const MergeRunsKernel& kernel, int64_t item) {
  const auto least = [](int64_t a, int64_t b) { return a < b ? a : b; };
  const int64_t pieces = DivideUp(kernel.length, kernel.piece);
  const int64_t row_start = item / pieces * kernel.length;
  const int64_t first = item % pieces * kernel.piece;
  const int64_t skipped = first & (2 * kernel.run - 1);
  const int64_t pair_start = first - skipped;
  const SortEntry* left = kernel.from + row_start + pair_start;
  const int64_t left_count = least(kernel.run, kernel.length - pair_start);
  const SortEntry* right = left + left_count;
  const int64_t right_count = least(kernel.run, kernel.length - pair_start - left_count);

  // How many of the entries before this piece come from the left run, which wins ties.
  int64_t l = skipped - least(skipped, right_count);
  for (int64_t high = least(skipped, left_count); l < high;) {
    const int64_t middle = (l + high) / 2;
    if (left[middle].key <= right[skipped - middle - 1].key) {
      l = middle + 1;
    } else {
      high = middle;
    }
  }
  int64_t r = skipped - l;
  SortEntry* to = kernel.to + row_start + first;
  const SortEntry* end = to + least(kernel.piece, kernel.length - first);
  while (to < end && l < left_count && r < right_count) {
    const int64_t from_right = right[r].key < left[l].key ? 1 : 0;
    *to++ = left[l + from_right * (left_count + r - l)];
    r += from_right;
    l += 1 - from_right;
  }
  while (to < end) *to++ = l < left_count ? left[l++] : right[r++];
}

}  // namespace ropewalk::tensor::inline portable
