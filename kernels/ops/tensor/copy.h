// Moves elements by their size alone.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ops/tensor/kernel.h"
#include "kernels/ops/tensor/walk.h"

namespace ropewalk::tensor::inline portable {

template <int kSize>
struct alignas(kSize) Bytes {
  std::byte bytes[kSize];
};

// Calls visit(Bytes<size>()).
template <typename Visit>
RW_HOST_DEVICE void VisitSize(int size, const Visit& visit) {
  if (size == 4) return visit(Bytes<4>());
  if (size == 2) return visit(Bytes<2>());
  if (size == 1) return visit(Bytes<1>());
  if (size == 8) return visit(Bytes<8>());
  return visit(Bytes<16>());
}

RW_HOST_DEVICE inline void CopyElement(int size, const std::byte* from, int64_t from_index,
                                       std::byte* to, int64_t to_index) {
  VisitSize(size, [&](auto element) {
    using T = decltype(element);
    reinterpret_cast<T*>(to)[to_index] = reinterpret_cast<const T*>(from)[from_index];
  });
}

// With a table, each element comes from further on by its entry times `table_scale`.
struct CopyKernel {
  static constexpr int kFrom = 0, kTo = 1, kTable = 2;

  Walk<3> walk;
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  const int64_t* table = nullptr;
  int64_t table_scale = 1;
  int size = 0;
};

RW_HOST_DEVICE inline void RunItem(const CopyKernel& kernel, int64_t item) {
  int64_t from = kernel.walk.Offset(CopyKernel::kFrom, item);
  if (kernel.table != nullptr) {
    from += kernel.table[kernel.walk.Offset(CopyKernel::kTable, item)] * kernel.table_scale;
  }
  CopyElement(kernel.size, kernel.from, from, kernel.to, kernel.walk.Offset(CopyKernel::kTo, item));
}

}  // namespace ropewalk::tensor::inline portable
