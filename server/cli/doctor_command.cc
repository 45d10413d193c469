// Says what this machine offers, and which device `--device auto` would take.
#include "server/cli/doctor_command.h"

#include <string>

#include "base/system.h"
#include "kernels/cpu/simd_kernels.h"
#include "kernels/devices.h"

namespace ropewalk {
namespace {

void Line(std::string_view subject, std::string_view finding) {
  fmt::print("{:<14}{}\n", subject, finding);
}

std::string Gibibytes(int64_t bytes) { return fmt::format("{:.1f} GiB", bytes / 0x1p30); }

void DescribeGpus() {
  const StatusOr<const CudaPlugin*> plugin = LoadCudaPlugin();
  if (!plugin.ok()) return Line("CUDA plug-in", "not loaded");
  Line("CUDA plug-in", CudaPluginPath());
  int index = 0;
  for (const CudaDevice& gpu : (*plugin)->list_devices().value_or(std::vector<CudaDevice>())) {
    Line(fmt::format("cuda:{}", index++),
         fmt::format("{}, compute capability {}.{}, {}{}", gpu.name, gpu.capability / 10,
                     gpu.capability % 10, Gibibytes(gpu.memory_bytes),
                     gpu.usable.ok() ? "" : ", unusable"));
  }
}

Status Examine() {
  Line("Version", ROPEWALK_VERSION);
  std::string targets;
  for (const SimdTarget& target : SupportedSimdTargets())
    targets += fmt::format(", {}", target.name);
  Line("CPU", fmt::format("{} usable cores{}", UsableCores(), targets));
  Line("Memory", Gibibytes(UsableMemory()));
  DescribeGpus();
  const StatusOr<int> gpu = FirstUsableGpu();
  if (!gpu.ok()) Line("No GPU", Message(gpu.status()));
  RW_ASSIGN_OR_RETURN(const auto backend, OpenDevice(gpu.ok() ? "auto" : "cpu", 1));
  Line("Would run on", fmt::format("{} ({})", backend->info().device, backend->info().name));
  return OkStatus();
}

}  // namespace

Command DoctorCommand() {
  return {"doctor", "Say which devices there are, and why a GPU is not in use", {}, Examine};
}

}  // namespace ropewalk
