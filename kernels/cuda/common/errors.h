#pragma once

#include <cuda_runtime.h>

#include "base/status.h"

namespace ropewalk::kernels::cuda::inline common {

// Out of memory is ResourceExhausted, and anything else Internal.
inline Status ToStatus(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return OkStatus();
  const std::string message = fmt::format("CUDA failed to {}: {} ({})", doing,
                                          cudaGetErrorString(error), cudaGetErrorName(error));
  return error == cudaErrorMemoryAllocation ? ResourceExhausted("{}", message)
                                            : Internal("{}", message);
}

}  // namespace ropewalk::kernels::cuda::inline common
