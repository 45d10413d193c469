// The CUDA plug-in's side of gpu.h.
#pragma once

#include <memory>

#include "kernels/tensor/gpu.h"

namespace ropewalk::tensor {

std::shared_ptr<Gpu> OpenCudaGpu(int index);

}  // namespace ropewalk::tensor
