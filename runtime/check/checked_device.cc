#include "runtime/check/checked_device.h"

#include <xxhash.h>

#include <algorithm>
#include <cfloat>
#include <chrono>
#include <cmath>
#include <utility>

#include "base/log.h"
#include "kernels/discovery/devices.h"

namespace ropewalk::check {
namespace {

Status CheckAndClose(std::unique_ptr<kernels::Backend> gpu, const KernelUse& use) {
  const auto start = std::chrono::steady_clock::now();
  const std::string device = fmt::format("{} ({})", gpu->info().device, gpu->info().name);
  RW_ASSIGN_OR_RETURN(const std::vector<Finding> findings, CheckKernels(*gpu, use));
  RW_RETURN_IF_ERROR(Verdict(device, findings));
  LogInfo("{} agrees with the CPU in {} checks, which took {:.2f} s", device, findings.size(),
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return OkStatus();
}

}  // namespace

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
      finding.status = DataLoss("value {} of {} is {:.9g}, and {:.9g} on the CPU", i,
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

StatusOr<std::vector<Finding>> CheckKernels(kernels::Backend& gpu, const KernelUse& use) {
  RW_ASSIGN_OR_RETURN(const std::unique_ptr<kernels::Backend> cpu,
                      kernels::discovery::OpenNamedBackend("cpu", 1));
  RW_RETURN_IF_ERROR(cpu->ReserveScratch(ProbeScratch()));
  if (Status status = gpu.ReserveScratch(ProbeScratch()); !status.ok()) {
    return std::vector<Finding>{{"clear memory", std::move(status)}};
  }
  std::vector<Finding> findings;
  for (const Probe& probe : ProbesFor(use)) {
    Rig expected(*cpu);
    Rig found(gpu);
    probe(expected);
    probe(found);
    for (size_t i = 0; i < found.results().size(); ++i) {
      const Rig::Result& right = expected.results()[i];
      const Rig::Result& result = found.results()[i];
      RW_RETURN_IF_ERROR(WithContext(right.status, right.kernel + " on the CPU"));
      if (!result.status.ok() && !absl::IsDataLoss(result.status)) {
        findings.push_back({result.kernel, result.status});
        return findings;
      }
      findings.push_back(Compare(result.kernel, result.values, right.values, /*tolerance=*/0));
      findings.back().status.Update(result.status);
    }
  }
  return findings;
}

StatusOr<std::unique_ptr<kernels::Backend>> OpenCheckedBackend(std::string_view device, int threads,
                                                               const KernelUse& use) {
  RW_ASSIGN_OR_RETURN(const kernels::discovery::DeviceChoice choice,
                      kernels::discovery::ParseDevice(device));
  StatusOr<std::unique_ptr<kernels::Backend>> opened =
      kernels::discovery::OpenNamedBackend(device, threads);
  if (opened.ok() && (*opened)->info().device == "cpu") return opened;
  Status checked = opened.ok() ? CheckAndClose(*std::move(opened), use) : opened.status();
  if (checked.ok()) return kernels::discovery::OpenNamedBackend(device, threads);
  // A full card is no reason to change devices: an idle model may give its room up.
  if (choice.kind != kernels::discovery::DeviceChoice::Kind::kAuto ||
      absl::IsResourceExhausted(checked)) {
    return checked;
  }
  LogError("using the CPU: {}", Message(checked));
  return kernels::discovery::OpenNamedBackend("cpu", threads);
}

}  // namespace ropewalk::check
