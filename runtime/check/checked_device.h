// No GPU runs a model before its kernels have given the CPU's bits on seeded inputs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend.h"
#include "runtime/check/probes.h"

namespace ropewalk::check {

struct Finding {
  std::string kernel;
  // DataLoss for a wrong result, and otherwise why the kernel did not run.
  Status status;
  // The largest difference and the most allowed, as shares of the CPU's largest value. A model's
  // kernels are allowed none.
  double difference = 0;
  double tolerance = 0;
  uint64_t digest = 0;  // of the GPU's results
};

// `expected` is finite, so a NaN is always wrong.
Finding Compare(std::string kernel, std::span<const double> found, std::span<const double> expected,
                double tolerance);

// Why the device cannot be trusted, naming the first kernel that shows it. That is
// FailedPrecondition, unless only memory was lacking.
Status Verdict(std::string_view device, std::span<const Finding> findings);

// Goes on after a wrong result, and stops at a kernel that fails to run. It takes the backend's
// scratch memory, so that backend is good for nothing else.
StatusOr<std::vector<Finding>> CheckKernels(kernels::Backend& gpu, const KernelUse& use);

// As OpenNamedBackend. A GPU that fails the check is refused, or with "auto" logged and passed over
// for the CPU.
StatusOr<std::unique_ptr<kernels::Backend>> OpenCheckedBackend(std::string_view device, int threads,
                                                               const KernelUse& use);

}  // namespace ropewalk::check
