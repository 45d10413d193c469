// The CPU's way with each tensor::Routine.
#pragma once

#include "kernels/cpu/simd/table.h"
#include "kernels/device.h"

namespace ropewalk::tensor {

struct Workers {
  Device& device;
  const SimdKernels& simd;
  Slices slices;
};

// Cuts a product into blocks for the pool. Its bits do not depend on how.
Status Compute(const MatrixProduct& product, const Workers& workers,
               Update update = Update::kStore);
Status Compute(const Softmax& softmax, const Workers& workers);
// Both precisions are transformed in f64.
Status Compute(const Fft& fft, const Workers& workers);
Status Compute(const Cholesky& task, const Workers& workers);
Status Compute(const Lu& task, const Workers& workers);
Status Compute(const Qr& task, const Workers& workers);
Status Compute(const Eigh& task, const Workers& workers);
Status Compute(const TriangularSolve& task, const Workers& workers);

}  // namespace ropewalk::tensor
