// Our own kernels for tensors.
#pragma once

#include "kernels/cuda/common/launch.h"
#include "kernels/ops/tensor/kernel.h"
#include "kernels/ops/tensor/routines.h"

namespace ropewalk::kernels::cuda::tensors {

// `count` is positive. This is no KernelLaunch, which could not hold every kernel's arguments.
cudaError_t StartItems(tensor::Kernel kernel, int64_t count, cudaStream_t stream);

KernelLaunch SoftmaxOfRuns(const tensor::Runs& runs);
// For the integer types, of which cuBLAS has only s8, and that without zero points.
KernelLaunch MultiplyIntegers(const tensor::MatrixProduct& product);

}  // namespace ropewalk::kernels::cuda::tensors
