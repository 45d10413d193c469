// No GPU runs a model before its kernels have given the CPU's results on seeded inputs.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "kernels/backend.h"
#include "runtime/check/finding.h"
#include "runtime/check/probes.h"

namespace ropewalk {

// Goes on after a wrong result, and stops at a kernel that fails to run. It takes the backend's
// scratch memory, so that backend is good for nothing else.
StatusOr<std::vector<Finding>> CheckKernels(Backend& gpu, const KernelUse& use);

// As OpenDevice. A GPU that fails the check is refused, or with "auto" logged and passed over for
// the CPU.
StatusOr<std::unique_ptr<Backend>> OpenCheckedDevice(std::string_view device, int threads,
                                                     const KernelUse& use);

}  // namespace ropewalk
