// Says what this machine offers and which device `--device auto` would take, and checks the GPUs.

#include <algorithm>
#include <cstdio>
#include <memory>
#include <string>

#include "base/system.h"
#include "kernels/cpu/simd_targets.h"
#include "kernels/discovery/devices.h"
#include "runtime/check/checked_device.h"
#include "runtime/tensor/devices/device_set.h"
#include "server/cli/commands.h"

namespace ropewalk::server::cli {
namespace {

void Line(std::string_view subject, std::string_view finding) {
  fmt::print("{:<14}{}\n", subject, finding);
}

std::string Gibibytes(int64_t bytes) { return fmt::format("{:.1f} GiB", bytes / 0x1p30); }

void DescribeGpus() {
  const StatusOr<const kernels::CudaPlugin*> plugin = kernels::discovery::LoadCudaPlugin();
  if (!plugin.ok()) return Line("CUDA plug-in", "not loaded");
  Line("CUDA plug-in", kernels::discovery::CudaPluginPath());
  int index = 0;
  for (const kernels::CudaDevice& gpu :
       (*plugin)->list_devices().value_or(std::vector<kernels::CudaDevice>())) {
    Line(fmt::format("cuda:{}", index++),
         fmt::format("{}, compute capability {}.{}, {}, {}{}", gpu.name, gpu.capability / 10,
                     gpu.capability % 10, Gibibytes(gpu.memory_bytes), gpu.versions,
                     gpu.usable.ok() ? "" : ", unusable"));
  }
}

Status Examine() {
  Line("Version", ROPEWALK_VERSION);
  std::string targets;
  for (const kernels::cpu::SimdTarget& target : kernels::cpu::SupportedSimdTargets())
    targets += fmt::format(", {}", target.name);
  Line("CPU", fmt::format("{} usable cores{}", UsableCores(), targets));
  Line("Memory", Gibibytes(UsableMemory()));
  DescribeGpus();
  const StatusOr<int> gpu = kernels::discovery::FirstUsableGpu();
  if (!gpu.ok()) Line("No GPU", Message(gpu.status()));
  RW_ASSIGN_OR_RETURN(const auto backend,
                      kernels::discovery::OpenNamedBackend(gpu.ok() ? "auto" : "cpu", 1));
  Line("Would run on", fmt::format("{} ({})", backend->info().device, backend->info().name));
  return OkStatus();
}

bool Skipped(const check::Finding& finding) { return absl::IsUnavailable(finding.status); }
bool Failed(const check::Finding& finding) { return !finding.status.ok() && !Skipped(finding); }

void Print(const std::vector<check::Finding>& findings) {
  for (const check::Finding& finding : findings) {
    const std::string outcome = finding.status.ok()
                                    ? fmt::format("{:<9.1e}{:<9.0e}{:016x}", finding.difference,
                                                  finding.tolerance, finding.digest)
                                    : std::string(Message(finding.status));
    fmt::print("{:<8}{:<66}{}\n",
               Failed(finding)    ? "FAILED"
               : Skipped(finding) ? "skipped"
                                  : "ok",
               finding.kernel, outcome);
  }
}

Status CheckGpu(int index) {
  const std::string device = fmt::format("cuda:{}", index);
  fmt::print("\n{:<8}{:<66}{:<9}{:<9}{}\n", device, "Kernel", "Off by", "Allowed", "Digest");
  RW_ASSIGN_OR_RETURN(const auto backend, kernels::discovery::OpenNamedBackend(device, 1));
  RW_ASSIGN_OR_RETURN(std::vector<check::Finding> findings,
                      check::CheckKernels(*backend, check::KernelUse::Everything()));
  Print(findings);
  if (backend->EndStep().ok()) {
    RW_ASSIGN_OR_RETURN(const std::vector<check::Finding> ops,
                        tensor::devices::CheckOps(index, std::nullopt));
    Print(ops);
    findings.insert(findings.end(), ops.begin(), ops.end());
  }
  const int64_t failed = std::ranges::count_if(findings, Failed);
  const int64_t skipped = std::ranges::count_if(findings, Skipped);
  fmt::print("{}: {} passed, {} failed, {} skipped\n", device,
             std::ssize(findings) - failed - skipped, failed, skipped);
  if (failed == 0) return OkStatus();
  return FailedPrecondition("{} failed its check, first in the kernel \"{}\"", device,
                            std::ranges::find_if(findings, Failed)->kernel);
}

Status CheckGpus() {
  RW_RETURN_IF_ERROR(
      WithContext(kernels::discovery::FirstUsableGpu().status(), "there is no GPU to check"));
  RW_ASSIGN_OR_RETURN(const kernels::CudaPlugin* plugin, kernels::discovery::LoadCudaPlugin());
  RW_ASSIGN_OR_RETURN(const std::vector<kernels::CudaDevice> gpus, plugin->list_devices());
  Status status;
  for (int index = 0; index < std::ssize(gpus); ++index) {
    if (gpus[index].usable.ok()) status.Update(CheckGpu(index));
  }
  return status;
}

}  // namespace

Command DoctorCommand() {
  const auto check = std::make_shared<bool>();
  return {"doctor",
          "Say which devices there are, and why a GPU is not in use",
          {{"--check", check.get(), "Compare every kernel on every GPU with the CPU's"}},
          [check] {
            // Each line at once: a later kernel may hang, and an error may go to the same file.
            std::setvbuf(stdout, nullptr, _IOLBF, 0);
            RW_RETURN_IF_ERROR(Examine());
            return *check ? CheckGpus() : OkStatus();
          }};
}

}  // namespace ropewalk::server::cli
