#pragma once

#include "kernels/tensor/heavy/cpu/simd_kernels.h"
#include "kernels/tensor/heavy/cpu/slices.h"

namespace ropewalk::heavy {

// Cuts a product into blocks for the pool. Its bits do not depend on how.
Status Multiply(const Product& product, Update update, const SimdKernels& simd,
                const Slices& slices);

}  // namespace ropewalk::heavy
