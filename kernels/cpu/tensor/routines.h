// The CPU's way with each tensor::Routine.
#pragma once

#include "kernels/cpu/simd/table.h"
#include "kernels/device.h"

namespace ropewalk::kernels::cpu::tensors {

struct Workers {
  Device& device;
  const simd::SimdKernels& simd;
  Slices slices;
};

// Cuts a product into blocks for the pool. Its bits do not depend on how.
Status Compute(const tensor::MatrixProduct& product, const Workers& workers,
               simd::Update update = simd::Update::kStore);
Status Compute(const tensor::Softmax& softmax, const Workers& workers);
// Both precisions are transformed in f64.
Status Compute(const tensor::Fft& fft, const Workers& workers);
Status Compute(const tensor::Cholesky& task, const Workers& workers);
Status Compute(const tensor::Lu& task, const Workers& workers);
Status Compute(const tensor::Qr& task, const Workers& workers);
Status Compute(const tensor::Eigh& task, const Workers& workers);
Status Compute(const tensor::TriangularSolve& task, const Workers& workers);

}  // namespace ropewalk::kernels::cpu::tensors
