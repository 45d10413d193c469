// Factorizations on the CPU; Kernels says what each computes.
//
// Eigen factors and solves narrow panels, and what lies beyond a panel is updated in slices. So a
// large matrix uses all threads, lets generation through and can be cancelled, as one call to a
// library could not.
#pragma once

#include "kernels/tensor/heavy/cpu/simd_kernels.h"
#include "kernels/tensor/heavy/cpu/slices.h"

namespace ropewalk::heavy {

Status Cholesky(const Matrices& a, int32_t* failed, const SimdKernels& simd, const Slices& slices);
Status Lu(const Matrices& a, int32_t* swaps, const SimdKernels& simd, const Slices& slices);
Status SolveTriangular(const Matrices& a, bool lower, const Matrices& b, const SimdKernels& simd,
                       const Slices& slices);
Status Qr(const Matrices& a, const Matrices& q, const SimdKernels& simd, const Slices& slices);
Status Eigh(const Matrices& a, double* values, int32_t* failed, const SimdKernels& simd,
            const Slices& slices, Call& call);

}  // namespace ropewalk::heavy
