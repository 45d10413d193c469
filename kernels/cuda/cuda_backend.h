// The CUDA backend. It is built as a plug-in, which kernels/cuda_plugin.h describes.
#pragma once

#include <memory>
#include <vector>

#include "kernels/cuda_plugin.h"

namespace ropewalk::cuda {

// Fails, with the reason, if there is no driver.
StatusOr<std::vector<CudaDevice>> ListDevices();
StatusOr<std::unique_ptr<Backend>> MakeBackend(const CudaOptions& options);

}  // namespace ropewalk::cuda
