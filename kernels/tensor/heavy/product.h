// A batch of matrix products, as both backends take it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ropewalk::heavy {

// The operands' type. Results have the same type, except that f16 and bf16 give f32, s8 gives s32
// and s16 gives s64. Integer sums wrap, so unsigned values may be passed as signed ones.
enum class ProductType { kF16, kBF16, kF32, kF64, kC64, kC128, kS8, kS16, kS32, kS64 };

constexpr int OperandBytes(ProductType type) {
  constexpr int kBytes[] = {2, 2, 4, 8, 8, 16, 1, 2, 4, 8};
  return kBytes[static_cast<int>(type)];
}

constexpr int ResultBytes(ProductType type) {
  constexpr int kBytes[] = {4, 4, 4, 8, 8, 16, 4, 8, 4, 8};
  return kBytes[static_cast<int>(type)];
}

// Strides count elements. The row stride or the column stride is 1.
struct ProductOperand {
  const void* data = nullptr;
  int64_t batch_stride = 0, row_stride = 0, column_stride = 1;
  int32_t zero_point = 0;  // taken from each value; for s8 alone
  bool operator==(const ProductOperand&) const = default;

  static ProductOperand Dense(const void* data, int64_t rows, int64_t columns,
                              bool stored_transposed = false) {
    return {data, rows * columns, stored_transposed ? 1 : columns, stored_transposed ? rows : 1};
  }
};

// c[m][n] = a[m][k] * b[k][n], with c in rows.
struct Product {
  ProductType type = ProductType::kF32;
  int64_t batch = 1, m = 0, n = 0, k = 0;
  ProductOperand a, b;
  void* c = nullptr;
  int64_t c_batch_stride = 0, c_row_stride = 0;
  bool operator==(const Product&) const = default;
};

}  // namespace ropewalk::heavy
