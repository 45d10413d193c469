// Compares a GPU's tensor kernels, and NVIDIA's libraries, with the CPU's on seeded inputs.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/check/finding.h"

namespace ropewalk::tensor {

// Stands for the few kernels that all elementwise, moving, sorting and random ops are made of. Each
// product, factorization, transform and model op goes by its own name.
inline constexpr std::string_view kBasicOps = "";

// Checks the kernels of `op`, or of all. It uses a device of its own, and so no one's quota. A
// finding is Unavailable if its library is not installed.
StatusOr<std::vector<Finding>> CheckOps(int gpu, std::optional<std::string_view> op);

}  // namespace ropewalk::tensor
