// Our own kernels for heavy::Kernels, as launches.
#pragma once

#include "kernels/cuda/launch.h"
#include "kernels/tensor/heavy/index_kernels.h"
#include "kernels/tensor/heavy/product.h"
#include "kernels/tensor/heavy/runs.h"

namespace ropewalk::cuda {

KernelLaunch ForEachItem(const heavy::IndexKernel& kernel, int64_t items);
KernelLaunch SoftmaxOfRuns(const heavy::Runs& runs);
// For the integer types, of which cuBLAS has only s8, and that without zero points.
KernelLaunch MultiplyIntegers(const heavy::Product& product);

}  // namespace ropewalk::cuda
