#include "runtime/tensor/device.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/log.h"
#include "base/printable.h"
#include "base/shares.h"
#include "base/system.h"
#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/devices.h"
#include "kernels/tensor/gpu.h"
#include "runtime/tensor/gpu_check.h"
#include "runtime/tensor/host_memory.h"

namespace ropewalk::tensor {
namespace {

constexpr int kMaxCpuDevices = 64;

thread_local std::string payer;

// The indexes of the GPUs that a --device setting allows, with the default first.
StatusOr<std::vector<int>> ChooseGpus(const DeviceChoice& choice) {
  std::vector<int> chosen;
  if (choice.kind == DeviceChoice::Kind::kCpu) return chosen;
  const StatusOr<int> first = FirstUsableGpu();
  if (!first.ok() && choice.kind == DeviceChoice::Kind::kAuto) return chosen;
  RW_RETURN_IF_ERROR(first.status());
  RW_ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
  RW_ASSIGN_OR_RETURN(const std::vector<CudaDevice> gpus, plugin->list_devices());
  chosen.push_back(choice.kind == DeviceChoice::Kind::kCuda ? choice.index : *first);
  for (int index = 0; index < std::ssize(gpus); ++index) {
    if (index != chosen.front() && gpus[index].usable.ok()) chosen.push_back(index);
  }
  return chosen;
}

}  // namespace

Payer::Payer(std::string holder) : outer_(std::exchange(payer, std::move(holder))) {}
Payer::~Payer() { payer = std::move(outer_); }

// One for each op, since a library is loaded only for an op that needs it.
class Device::Verdicts {
 public:
  Status For(const Device& device, std::string_view op) {
    Entry& entry = Find(op);
    const std::lock_guard lock(entry.mutex);
    if (entry.verdict) return *entry.verdict;
    RW_ASSIGN_OR_RETURN(std::vector<Finding> findings, CheckOps(device.index(), op));
    // The op itself tells of a missing library, to those who need it.
    std::erase_if(findings, [](const Finding& each) { return absl::IsUnavailable(each.status); });
    Status verdict = Verdict(fmt::format("{} ({})", device.name(), device.description()), findings);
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

std::unique_ptr<Device> Device::MakeCpu(int id, int index, int threads, int64_t quota_bytes) {
  std::unique_ptr<Device> device(new Device);
  device->id_ = id;
  device->index_ = index;
  device->name_ = fmt::format("cpu:{}", index);
  const std::vector<SimdTarget> targets = SupportedSimdTargets();
  if (!targets.empty()) device->description_ = targets.front().name;
  device->pool_ = ThreadPool::Shared(threads > 0 ? threads : UsableCores());
  device->memory_ = std::make_shared<Shares>(quota_bytes);
  return device;
}

StatusOr<std::unique_ptr<Device>> Device::OpenGpu(int id, int index, int64_t quota_bytes,
                                                  bool checked) {
  RW_ASSIGN_OR_RETURN(const CudaPlugin* plugin, LoadCudaPlugin());
  RW_ASSIGN_OR_RETURN(const std::vector<CudaDevice> gpus, plugin->list_devices());
  if (index < 0 || index >= std::ssize(gpus)) {
    return NotFound("there is no cuda:{}; this machine has {} GPUs", index, gpus.size());
  }
  RW_RETURN_IF_ERROR(gpus[index].usable);
  std::unique_ptr<Device> device(new Device);
  device->id_ = id;
  device->index_ = index;
  device->name_ = fmt::format("cuda:{}", index);
  device->description_ = gpus[index].name;
  device->gpu_ = plugin->open_tensor_gpu(index);
  if (checked) device->verdicts_ = std::make_unique<Verdicts>();
  device->memory_ =
      std::make_shared<Shares>(quota_bytes > 0 ? quota_bytes : gpus[index].memory_bytes / 2);
  return device;
}

Device::Device() = default;
Device::~Device() = default;

Status Device::RequireChecked(std::string_view op) {
  return verdicts_ != nullptr ? verdicts_->For(*this, op) : OkStatus();
}

int64_t Device::quota_bytes() const { return memory_->limit(); }
int64_t Device::held_bytes() const { return memory_->held(); }
int64_t Device::room_bytes() const { return memory_->RoomFor(payer); }

Status Device::NoRoom(int64_t bytes, std::string_view what) const {
  return ResourceExhausted(
      "{} needs {} bytes on {}, which holds {} of its quota of {}{}; free tensors or raise "
      "--tensor-memory",
      what, bytes, name_, held_bytes(), quota_bytes(), ShareNote(payer));
}

StatusOr<Buffer> Device::Allocate(int64_t bytes) {
  if (bytes == 0) return Buffer();
  RW_RETURN_IF_ERROR(RequireChecked(kBasicOps));
  RW_ASSIGN_OR_RETURN(std::shared_ptr<void> charge, Reserve(bytes));
  if (gpu_ != nullptr) {
    StatusOr<Buffer> buffer = gpu_->Allocate(bytes);
    RW_RETURN_IF_ERROR(WithContext(buffer.status(), fmt::format("{} bytes on {}", bytes, name_)));
    std::byte* data = buffer->get();
    return Buffer(data,
                  [charge = std::move(charge), held = *std::move(buffer)](std::byte*) mutable {
                    held.reset();
                    charge.reset();
                  });
  }
  std::byte* data = AllocateHostMemory(bytes, quota_bytes() - held_bytes());
  if (data == nullptr) {
    return ResourceExhausted("the system has no {} bytes to give to {}", bytes, name_);
  }
  return Buffer(data, [charge = std::move(charge), bytes](std::byte* freed) mutable {
    FreeHostMemory(freed, bytes);
    charge.reset();
  });
}

StatusOr<std::shared_ptr<void>> Device::Reserve(int64_t bytes) {
  if (!memory_->Take(payer, bytes)) return NoRoom(bytes, "a tensor");
  return std::shared_ptr<void>(memory_.get(), [memory = memory_, holder = payer, bytes](void*) {
    memory->GiveBack(holder, bytes);
  });
}

Status Device::Upload(std::span<const std::byte> host, void* device) {
  if (gpu_ != nullptr) return gpu_->Upload(host, device);
  if (!host.empty()) std::memmove(device, host.data(), host.size());
  return OkStatus();
}

Status Device::Download(const void* device, std::span<std::byte> host) {
  if (gpu_ != nullptr) return gpu_->Download(device, host);
  if (!host.empty()) std::memmove(host.data(), device, host.size());
  return OkStatus();
}

Status Device::Wait() { return gpu_ != nullptr ? gpu_->Wait() : OkStatus(); }

StatusOr<std::unique_ptr<DeviceSet>> DeviceSet::Open(const DeviceSetOptions& options) {
  if (options.cpu_devices < 1 || options.cpu_devices > kMaxCpuDevices) {
    return InvalidArgument("the CPU can be split into 1 to {} devices, not {}", kMaxCpuDevices,
                           options.cpu_devices);
  }
  if (SupportedSimdTargets().empty()) {
    return FailedPrecondition("this CPU has neither AVX2 nor NEON with dot products");
  }
  RW_ASSIGN_OR_RETURN(const DeviceChoice choice, ParseDevice(options.device));
  RW_ASSIGN_OR_RETURN(const std::vector<int> gpus, ChooseGpus(choice));
  auto set = std::make_unique<DeviceSet>();
  for (const int index : gpus) {
    RW_ASSIGN_OR_RETURN(std::unique_ptr<Device> gpu,
                        Device::OpenGpu(set->size(), index, options.quota_bytes));
    set->devices_.push_back(std::move(gpu));
  }
  Status checked = gpus.empty() ? OkStatus() : (*set)[0].RequireChecked(kBasicOps);
  if (absl::IsFailedPrecondition(checked)) {
    if (choice.kind != DeviceChoice::Kind::kAuto) return checked;
    LogError("tensors will be on the CPU: {}", Message(checked));
    set->devices_.clear();
  }
  const int64_t quota =
      options.quota_bytes > 0 ? options.quota_bytes : UsableMemory() / 4 / options.cpu_devices;
  for (int index = 0; index < options.cpu_devices; ++index) {
    set->devices_.push_back(Device::MakeCpu(set->size(), index, options.threads, quota));
  }
  return set;
}

StatusOr<Device*> DeviceSet::Find(int64_t id) const {
  if (id >= 0 && id < size()) return devices_[id].get();
  return InvalidArgument("there is no device {}; the ids are 0 to {}", id, size() - 1);
}

StatusOr<Device*> DeviceSet::Find(std::string_view name) const {
  std::string names;
  for (const std::unique_ptr<Device>& device : devices_) {
    const std::string_view whole = device->name();
    if (name == whole || name == whole.substr(0, whole.find(':'))) return device.get();
  }
  for (const std::unique_ptr<Device>& device : devices_) {
    names += (names.empty() ? "" : ", ") + device->name();
  }
  return InvalidArgument("there is no device \"{}\"; the devices are {}",
                         Printable(name.substr(0, 64)), names);
}

}  // namespace ropewalk::tensor
