// Compares a GPU's tensor kernels, and NVIDIA's libraries, with the CPU's on seeded inputs.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/check/checked_device.h"

namespace ropewalk::tensor {

// Checks the kernels of `op`, of kBasicOps, or of all. It uses a device of its own, and so no one's
// quota. A finding is Unavailable if its library is not installed.
StatusOr<std::vector<Finding>> CheckOps(int gpu, std::optional<std::string_view> op);

}  // namespace ropewalk::tensor
