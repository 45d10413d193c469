// Tensor work whose items depend on each other, so that each device does it in its own way.
// Pointers are to device memory, and no batch or matrix is empty.
#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "kernels/ops/tensor/type.h"

namespace ropewalk::tensor::inline portable {

// The type of a product's results. Integer sums wrap, so the operands' signs do not matter.
constexpr Type TypeOfSums(Type operands) {
  if (SizeOf(operands) >= 4) return operands;
  return IsFloat(operands) ? Type::kF32 : SizeOf(operands) == 1 ? Type::kS32 : Type::kS64;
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

// c[m][n] = a[m][k] * b[k][n], with c in rows. k may be 0.
struct MatrixProduct {
  Type type = Type::kF32;  // of the operands
  int64_t batch = 1, m = 0, n = 0, k = 0;
  ProductOperand a, b;
  void* c = nullptr;
  int64_t c_batch_stride = 0, c_row_stride = 0;
  bool operator==(const MatrixProduct&) const = default;
};

// `batch` contiguous runs of `length` values, which are f32 or c64 unless `doubles` is set.
struct Runs {
  const void* from = nullptr;
  void* to = nullptr;
  int64_t batch = 0, length = 0;
  bool doubles = false;
  bool operator==(const Runs&) const = default;
};

struct Softmax {
  Runs runs;
};

inline constexpr int64_t kMaxFftLength = int64_t{1} << 26;

// Neither direction scales.
struct Fft {
  Runs runs;
  bool inverse;
};

// A batch of f64 or c128 matrices, stored column by column as LAPACK has them.
struct Matrices {
  double* data = nullptr;
  int64_t batch = 0, rows = 0, columns = 0;
  bool complex = false;

  constexpr int parts() const { return complex ? 2 : 1; }
  constexpr double* At(int64_t matrix, int64_t row = 0, int64_t column = 0) const {
    return data + ((matrix * columns + column) * rows + row) * parts();
  }
};

// These work in place, with LAPACK's conventions. `failed` gets a word for each matrix.

// Reads and writes the lower triangle.
struct Cholesky {
  Matrices a;
  int32_t* failed;
};

struct Lu {
  Matrices a;
  int32_t* swaps;
};

// Leaves R in a's upper triangle. q has a's rows, and at least as many columns as reflections.
struct Qr {
  Matrices a, q;
};

// Reads the lower triangle, and leaves the eigenvectors, in any order.
struct Eigh {
  Matrices a;
  double* values;
  int32_t* failed;
};

// b becomes x of a x = b.
struct TriangularSolve {
  Matrices a;
  bool lower;
  Matrices b;
};

using Routine = std::variant<MatrixProduct, Softmax, Fft, Cholesky, Lu, Qr, Eigh, TriangularSolve>;

enum class Collective { kSum, kProduct, kMin, kMax, kGather };

}  // namespace ropewalk::tensor::inline portable
