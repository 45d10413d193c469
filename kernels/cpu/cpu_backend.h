#pragma once

#include <memory>
#include <string_view>

#include "base/status.h"
#include "kernels/backend.h"

namespace ropewalk {

// `simd_target` is one of SupportedSimdTargets(), or empty for the best.
StatusOr<std::unique_ptr<Backend>> MakeCpuBackend(int threads, std::string_view simd_target = {});

}  // namespace ropewalk
