#include "runtime/tensor/devices/device_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/discovery/devices.h"

namespace ropewalk::tensor::devices {
namespace {

constexpr int kMaxCpuDevices = 64;

thread_local std::string payer;

std::string_view CurrentPayer() { return payer; }

// The indexes of the GPUs that a --device setting allows, with the default first.
StatusOr<std::vector<int>> ChooseGpus(const kernels::discovery::DeviceChoice& choice) {
  std::vector<int> chosen;
  if (choice.kind == kernels::discovery::DeviceChoice::Kind::kCpu) return chosen;
  const StatusOr<int> first = kernels::discovery::FirstUsableGpu();
  if (!first.ok() && choice.kind == kernels::discovery::DeviceChoice::Kind::kAuto) return chosen;
  RW_RETURN_IF_ERROR(first.status());
  RW_ASSIGN_OR_RETURN(const kernels::CudaPlugin* plugin, kernels::discovery::LoadCudaPlugin());
  RW_ASSIGN_OR_RETURN(const std::vector<kernels::CudaDevice> gpus, plugin->list_devices());
  chosen.push_back(choice.kind == kernels::discovery::DeviceChoice::Kind::kCuda ? choice.index
                                                                                : *first);
  for (int index = 0; index < std::ssize(gpus); ++index) {
    if (index != chosen.front() && gpus[index].usable.ok()) chosen.push_back(index);
  }
  return chosen;
}

// One for each op, since a library is loaded only for an op that needs it.
class Verdicts {
 public:
  Status For(const kernels::Device& device, std::string_view op) {
    Entry& entry = Find(op);
    const std::lock_guard lock(entry.mutex);
    if (entry.verdict) return *entry.verdict;
    RW_ASSIGN_OR_RETURN(std::vector<check::Finding> findings, CheckOps(device.index(), op));
    // The op itself tells of a missing library, to those who need it.
    std::erase_if(findings,
                  [](const check::Finding& each) { return absl::IsUnavailable(each.status); });
    Status verdict =
        check::Verdict(fmt::format("{} ({})", device.name(), device.info().name), findings);
    if (!absl::IsResourceExhausted(verdict)) entry.verdict = verdict;
    return verdict;
  }

 private:
  struct Entry {
    std::mutex mutex;
    std::optional<Status> verdict;
  };

  Entry& Find(std::string_view op) {
    const std::lock_guard lock(mutex_);
    return entries_[op];
  }

  std::mutex mutex_;
  std::map<std::string_view, Entry> entries_;  // the names are the op table's
};

}  // namespace

Payer::Payer(std::string holder) : outer_(std::exchange(payer, std::move(holder))) {}
Payer::~Payer() { payer = std::move(outer_); }

std::unique_ptr<kernels::Device> MakeCpuDevice(int threads, int64_t quota_bytes) {
  return kernels::cpu::OpenCpu(
             {.threads = threads, .quota_bytes = quota_bytes, .payer = CurrentPayer})
      .value();
}

StatusOr<std::unique_ptr<DeviceSet>> DeviceSet::Open(const DeviceSetOptions& options) {
  if (options.cpu_devices < 1 || options.cpu_devices > kMaxCpuDevices) {
    return InvalidArgument("the CPU can be split into 1 to {} devices, not {}", kMaxCpuDevices,
                           options.cpu_devices);
  }
  RW_ASSIGN_OR_RETURN(const kernels::discovery::DeviceChoice choice,
                      kernels::discovery::ParseDevice(options.device));
  RW_ASSIGN_OR_RETURN(const std::vector<int> gpus, ChooseGpus(choice));
  auto set = std::make_unique<DeviceSet>();
  for (const int index : gpus) {
    const auto check = [verdicts = std::make_shared<Verdicts>()](const kernels::Device& gpu,
                                                                 std::string_view op) {
      return verdicts->For(gpu, op);
    };
    RW_ASSIGN_OR_RETURN(std::unique_ptr<kernels::Device> gpu,
                        kernels::discovery::OpenGpu({.index = index,
                                                     .graphs = false,
                                                     .id = set->size(),
                                                     .quota_bytes = options.quota_bytes,
                                                     .payer = CurrentPayer,
                                                     .check = check}));
    set->devices_.push_back(std::move(gpu));
  }
  Status checked = gpus.empty() ? OkStatus() : (*set)[0].RequireChecked(kernels::kBasicOps);
  if (absl::IsFailedPrecondition(checked)) {
    if (choice.kind != kernels::discovery::DeviceChoice::Kind::kAuto) return checked;
    LogError("tensors will be on the CPU: {}", Message(checked));
    set->devices_.clear();
  }
  const int threads = options.threads > 0 ? options.threads : UsableCores();
  const int64_t quota =
      options.quota_bytes > 0 ? options.quota_bytes : UsableMemory() / 4 / options.cpu_devices;
  for (int index = 0; index < options.cpu_devices; ++index) {
    RW_ASSIGN_OR_RETURN(std::unique_ptr<kernels::Device> cpu,
                        kernels::cpu::OpenCpu({.index = index,
                                               .threads = threads,
                                               .id = set->size(),
                                               .quota_bytes = quota,
                                               .payer = CurrentPayer}));
    set->devices_.push_back(std::move(cpu));
  }
  return set;
}

StatusOr<kernels::Device*> DeviceSet::Find(int64_t id) const {
  if (id >= 0 && id < size()) return devices_[id].get();
  return InvalidArgument("there is no device {}; the ids are 0 to {}", id, size() - 1);
}

StatusOr<kernels::Device*> DeviceSet::Find(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const std::unique_ptr<kernels::Device>& device : devices_) {
    const std::string_view whole = device->name();
    if (name == whole || name == whole.substr(0, whole.find(':'))) return device.get();
    names.push_back(whole);
  }
  return InvalidArgument("there is no device \"{}\"; the devices are {}",
                         Printable(name.substr(0, 64)), fmt::join(names, ", "));
}

}  // namespace ropewalk::tensor::devices
