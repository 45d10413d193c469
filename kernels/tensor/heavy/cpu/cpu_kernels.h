#pragma once

#include <string_view>

#include "kernels/tensor/heavy/kernels.h"

namespace ropewalk::heavy {

// The kernels that work on the shared pool of this many threads, which last as long as the process.
// `simd_target` is as for MakeCpuBackend.
StatusOr<Kernels*> CpuKernels(int threads, std::string_view simd_target);

}  // namespace ropewalk::heavy
