// The inner loops of `eigh`. No multiply is fused, and every sum has one order, so their bits are
// the same on any instruction set.
#pragma once

#include <cstdint>

#include "kernels/cpu/tensor/routines.h"

namespace ropewalk::kernels::cpu::tensors {

// Some columns of a real matrix.
struct Columns {
  double* first;
  int64_t rows, stride;
};

inline constexpr int64_t kColumnsAtOnce = 4;

// products[j] = column j . v, for each j from `begin` up to `end`.
void DotColumns(Columns a, const double* v, int64_t begin, int64_t end, double* products);
// Column j loses w[j] v + v[j] w.
void SubtractFromColumns(Columns a, const double* v, const double* w, int64_t begin, int64_t end);

// Turns a symmetric tridiagonal matrix into its eigenvalues, by shifted QR steps, and returns
// whether they converged. `vectors` gets the eigenvectors as columns, and `scratch` is as large.
StatusOr<bool> Diagonalize(int64_t n, double* diagonal, double* beside, double* vectors,
                           double* scratch, const Workers& workers);

}  // namespace ropewalk::kernels::cpu::tensors
