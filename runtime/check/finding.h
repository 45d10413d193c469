// How one kernel's results on a GPU compare with the CPU's.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/status.h"

namespace ropewalk {

struct Finding {
  std::string kernel;
  // DataLoss for a wrong result, and otherwise why the kernel did not run.
  Status status;
  // The largest difference and the most allowed, as shares of the CPU's largest value.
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

}  // namespace ropewalk
