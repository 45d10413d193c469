#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "kernels/tensor/kernel.h"

namespace ropewalk::tensor {

// `kernel` points to the struct that `id` stands for. `count` is positive.
cudaError_t StartKernel(KernelId id, const void* kernel, int64_t count, cudaStream_t stream);

}  // namespace ropewalk::tensor
