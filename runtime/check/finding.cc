#include "runtime/check/finding.h"

#include <xxhash.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

namespace ropewalk {

Finding Compare(std::string kernel, std::span<const double> found, std::span<const double> expected,
                double tolerance) {
  Finding finding = {.kernel = std::move(kernel),
                     .tolerance = tolerance,
                     .digest = XXH3_64bits(found.data(), found.size_bytes())};
  double largest = DBL_MIN;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < expected.size(); ++i) {
    const double difference =
        std::isnan(found[i] - expected[i]) ? INFINITY : std::abs(found[i] - expected[i]) / largest;
    finding.difference = std::max(finding.difference, difference);
    if (difference > tolerance && finding.status.ok()) {
      finding.status = DataLoss("value {} of {} is {:.7g}, and {:.7g} on the CPU", i,
                                expected.size(), found[i], expected[i]);
    }
  }
  return finding;
}

Status Verdict(std::string_view device, std::span<const Finding> findings) {
  for (const Finding& finding : findings) {
    if (absl::IsResourceExhausted(finding.status)) {
      return WithContext(finding.status, fmt::format("{} is too full to be checked", device));
    }
    if (finding.status.ok()) continue;
    return FailedPrecondition(
        "{} failed its check in the kernel \"{}\": {}; `ropewalk doctor --check` prints a report",
        device, finding.kernel, Message(finding.status));
  }
  return OkStatus();
}

}  // namespace ropewalk
