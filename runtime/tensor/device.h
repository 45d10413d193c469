// The devices that tensors live on, and the memory that each may hold.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "kernels/operands.h"

namespace ropewalk {
class Shares;
class ThreadPool;
}  // namespace ropewalk

namespace ropewalk::tensor {

class Gpu;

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

// Thread-safe. It must outlive all use of its tensors, though they may be destroyed later.
class Device {
 public:
  // With 0 threads, it takes UsableCores(). CPU devices share the process's compute pool.
  static std::unique_ptr<Device> MakeCpu(int id, int index, int threads, int64_t quota_bytes);
  // A quota of 0 is half of the GPU's memory. Only the check itself uses an unchecked one.
  static StatusOr<std::unique_ptr<Device>> OpenGpu(int id, int index, int64_t quota_bytes,
                                                   bool checked = true);
  ~Device();

  int id() const { return id_; }                     // its place in the DeviceSet
  int index() const { return index_; }               // among devices of its kind
  const std::string& name() const { return name_; }  // "cpu:0" or "cuda:1"
  const std::string& description() const { return description_; }
  Gpu* gpu() const { return gpu_.get(); }           // null on the CPU
  ThreadPool* pool() const { return pool_.get(); }  // null on a GPU

  // On a GPU, the first call for an op compares its kernels with the CPU's, and a failure stands.
  // Allocate does so for the basic ops.
  Status RequireChecked(std::string_view op);

  int64_t quota_bytes() const;
  int64_t held_bytes() const;
  // What this thread's Payer may still take, and the error that says so of `what`.
  int64_t room_bytes() const;
  Status NoRoom(int64_t bytes, std::string_view what) const;
  // Not cleared, and aligned to 64 bytes. It counts against the quota until it is dropped.
  StatusOr<Buffer> Allocate(int64_t bytes);
  // Counts memory that was allocated some other way, until the result is dropped.
  StatusOr<std::shared_ptr<void>> Reserve(int64_t bytes);

  // These wait for the device's earlier work, and report its errors.
  Status Upload(std::span<const std::byte> host, void* device);
  Status Download(const void* device, std::span<std::byte> host);
  Status Wait();

 private:
  class Verdicts;
  Device();

  int id_ = 0;
  int index_ = 0;
  std::string name_;
  std::string description_;
  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<Shares> memory_;      // also each buffer's, which may outlive the device
  std::unique_ptr<Verdicts> verdicts_;  // null if nothing is checked
};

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
class DeviceSet {
 public:
  static StatusOr<std::unique_ptr<DeviceSet>> Open(const DeviceSetOptions& options);

  int size() const { return static_cast<int>(devices_.size()); }
  Device& operator[](int id) const { return *devices_[id]; }
  StatusOr<Device*> Find(int64_t id) const;
  // "cpu" and "cuda" name the first of their kind.
  StatusOr<Device*> Find(std::string_view name) const;

 private:
  std::vector<std::unique_ptr<Device>> devices_;
};

}  // namespace ropewalk::tensor
