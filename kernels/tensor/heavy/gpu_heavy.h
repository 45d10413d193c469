#pragma once

#include <cuda_runtime.h>

#include <memory>

#include "kernels/tensor/heavy/gpu_kernels.h"

namespace ropewalk::tensor {

// All their work goes to `stream`, which must outlive them. Each library is loaded on first use.
std::shared_ptr<HeavyKernels> MakeGpuHeavyKernels(int device, cudaStream_t stream);

}  // namespace ropewalk::tensor
