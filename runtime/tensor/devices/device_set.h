// The devices that tensors live on, and who pays for their memory.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "kernels/device.h"
#include "runtime/check/checked_device.h"

namespace ropewalk::tensor::devices {

// While it lives, the memory that this thread takes counts against the holder's share of each
// device's quota. See Shares.
class Payer {
 public:
  explicit Payer(std::string holder);
  ~Payer();
  Payer(const Payer&) = delete;
  Payer& operator=(const Payer&) = delete;

 private:
  std::string outer_;
};

// One of no DeviceSet, for a CPU that is known to do.
std::unique_ptr<kernels::Device> MakeCpuDevice(int threads, int64_t quota_bytes);

struct DeviceSetOptions {
  // As --device. "cpu" leaves the GPUs out; "cuda:N" puts that one first.
  std::string device = "auto";
  int threads = 0;
  int cpu_devices = 1;  // at most 64
  // For each device. 0 is half of a GPU's memory, and a quarter of the machine's shared evenly
  // among the CPU devices.
  int64_t quota_bytes = 0;
};

// The usable GPUs, then the CPU devices. The first is the default. If that is a GPU whose basic ops
// fail their check, it is refused, or with "auto" all GPUs are left out.
//
// A GPU compares an op's kernels with the CPU's when they are first needed, and a failure stands.
class DeviceSet {
 public:
  static StatusOr<std::unique_ptr<DeviceSet>> Open(const DeviceSetOptions& options);

  int size() const { return static_cast<int>(devices_.size()); }
  kernels::Device& operator[](int id) const { return *devices_[id]; }
  StatusOr<kernels::Device*> Find(int64_t id) const;
  // "cpu" and "cuda" name the first of their kind.
  StatusOr<kernels::Device*> Find(std::string_view name) const;

 private:
  std::vector<std::unique_ptr<kernels::Device>> devices_;
};

// Compares a GPU's tensor kernels, and NVIDIA's libraries, with the CPU's on seeded inputs.

// Checks the kernels of `op`, of kBasicOps, or of all. It uses a device of its own, and so no one's
// quota. A finding is Unavailable if its library is not installed.
StatusOr<std::vector<check::Finding>> CheckOps(int gpu, std::optional<std::string_view> op);

}  // namespace ropewalk::tensor::devices
