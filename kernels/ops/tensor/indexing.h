// Kernels that follow indices held in a tensor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ops/tensor/arithmetic.h"
#include "kernels/ops/tensor/copy.h"
#include "kernels/ops/tensor/sort.h"

namespace ropewalk::tensor::inline portable {

// Turns each tuple of `width` indices into an offset. A fault's cause is 1 more than the place in
// the tuple of an index out of range.
struct OffsetsKernel {
  const std::byte* indices = nullptr;
  int64_t* offsets = nullptr;
  Fault* fault = nullptr;
  int64_t sizes[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};
  int width = 0;
  Type type = Type::kS32;
};

RW_SCALAR void RunItem(const OffsetsKernel& kernel, int64_t item) {
  int64_t offset = 0;
  for (int place = 0; place < kernel.width; ++place) {
    int64_t index = 0;
    VisitType(kernel.type, [&](auto element) {
      if constexpr (Integer<typename decltype(element)::Wide>) {
        index = static_cast<int64_t>(Load(element, kernel.indices, item * kernel.width + place));
      }
    });
    if (index < 0 || index >= kernel.sizes[place]) return kernel.fault->Report(place + 1, index);
    offset += index * kernel.strides[place];
  }
  kernel.offsets[item] = offset;
}

// Adds or puts updates[count][block] into the target. Updates to one place apply in their order.
// An item is an element of `updates`.
struct ScatterKernel {
  Walk<1> block;  // an update's elements in the target
  const int64_t* offsets = nullptr;
  // The offsets sorted, so that the first thread of each place can do all of its updates. Without
  // them, items must run one after another.
  const SortEntry* order = nullptr;
  const std::byte* updates = nullptr;
  std::byte* target = nullptr;
  int64_t count = 0;
  Type type = Type::kU8;
  bool add = false;
};

RW_SCALAR void ApplyUpdate(const ScatterKernel& kernel, int64_t from, int64_t to) {
  if (!kernel.add) return CopyElement(SizeOf(kernel.type), kernel.updates, from, kernel.target, to);
  VisitType(kernel.type, [&](auto element) {
    const auto sum = Sum(Load(element, kernel.target, to), Load(element, kernel.updates, from));
    Store(element, sum, kernel.target, to);
  });
}

RW_SCALAR void RunItem(const ScatterKernel& kernel, int64_t item) {
  const int64_t width = kernel.block.count();
  const int64_t first = item / width;
  const int64_t within = kernel.block.Offset(0, item % width);
  if (kernel.order == nullptr) return ApplyUpdate(kernel, item, kernel.offsets[first] + within);
  const uint64_t key = kernel.order[first].key;
  if (first > 0 && kernel.order[first - 1].key == key) return;
  for (int64_t i = first; i < kernel.count && kernel.order[i].key == key; ++i) {
    const int64_t update = kernel.order[i].index;
    ApplyUpdate(kernel, update * width + item % width, kernel.offsets[update] + within);
  }
}

}  // namespace ropewalk::tensor::inline portable
