// The CPU or a GPU, as one model or the tensor ops have opened it: an account of memory, a stream
// of work, and copies. Tensor kernels run on it directly, and model ops through a Backend.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/shares.h"
#include "base/status.h"
#include "kernels/ops/operands.h"
#include "kernels/ops/tensor/kernel.h"
#include "kernels/ops/tensor/routines.h"
#include "kernels/ops/tensor/type.h"
#include "kernels/slices.h"

namespace ropewalk::kernels::cuda::inline common {
class KernelLaunch;
}

namespace ropewalk::kernels {

class Backend;
class Device;

// Fills `out` with whole rows as GGUF stores them. May be called from several threads at once.
using RowReader = std::function<Status(int64_t first_row, std::span<std::byte> out)>;

struct DeviceInfo {
  std::string device;  // "cpu" or "cuda:0"
  std::string name;    // of a GPU, or of the CPU's instruction set
  int threads = 0;
  int64_t memory_bytes = 0;
  // What a plan leaves free: for the program and its requests, or on a GPU for code and graphs.
  int64_t reserve_bytes = 0;
  // Whether the memory is the model's alone, and not shared with the rest of the machine.
  bool dedicated_memory = false;
};

// Stands for the few kernels that all elementwise, moving, sorting and random ops are made of. Each
// product, factorization, transform and model op goes by its own name.
inline constexpr std::string_view kBasicOps = "";

struct DeviceOptions {
  int index = 0;    // among devices of its kind
  int threads = 1;  // of the process's shared pool; for a GPU they only pack weights

  // For the CPU: one of SupportedSimdTargets(). Empty is ROPEWALK_SIMD_TARGET, or else the best.
  std::string simd_target;

  // For a GPU. `after_launches` sees each list of a backend's launches once it has run, and while
  // its inputs are still on the device.
  bool graphs = true;
  std::function<void(const std::vector<cuda::KernelLaunch>&)> after_launches;

  // For tensors.
  int id = 0;               // as clients know it
  int64_t quota_bytes = 0;  // 0 is half of the memory
  // Whose share of the quota the calling thread draws on. The plug-in has no way to share a
  // thread-local variable with the program.
  std::string_view (*payer)() = [] { return std::string_view(); };
  // Says whether an op's kernels can be trusted.
  std::function<Status(const Device& device, std::string_view op)> check;
};

// Thread-safe. Its work runs in order, and on a GPU may still be running when a call returns.
// Buffers may outlive it.
class Device {
 public:
  virtual ~Device();

  const DeviceInfo& info() const { return info_; }
  bool is_gpu() const { return info_.dedicated_memory; }
  int id() const { return options_.id; }
  int index() const { return options_.index; }
  const std::string& name() const { return name_; }  // "cpu:0" or "cuda:1"

  // Allocate asks this of the basic ops.
  Status RequireChecked(std::string_view op) const;

  // The reserve is part of it.
  virtual int64_t FreeMemory() const = 0;
  // Whether that is less for what the process's other models or tensors hold.
  virtual bool SharesMemory() const { return false; }

  // All memory is aligned to 64 bytes. This is for weights and caches, and is zeroed.
  virtual StatusOr<Buffer> AllocateLasting(int64_t bytes) = 0;
  // This is quick, and not cleared. It may be dropped while work that uses it is still queued.
  virtual StatusOr<Buffer> AllocateBrief(int64_t bytes) = 0;
  // The same, counted against the quota until it is dropped.
  StatusOr<Buffer> Allocate(int64_t bytes);
  // Counts memory that was allocated some other way, until the result is dropped.
  StatusOr<std::shared_ptr<void>> Reserve(int64_t bytes);

  int64_t quota_bytes() const;
  int64_t held_bytes() const;
  // What this thread's payer may still take, and the error that says so of `what`.
  int64_t room_bytes() const;
  Status NoRoom(int64_t bytes, std::string_view what) const;

  // These three wait for all earlier work, and report its errors.
  virtual Status Upload(std::span<const std::byte> host, void* device) = 0;
  virtual Status Download(const void* device, std::span<std::byte> host) = 0;
  virtual Status Wait() = 0;
  // From any device's memory to this one's.
  virtual Status Copy(Device& source, const std::byte* from, std::byte* to, size_t bytes) = 0;

  struct Member {
    Device* device;
    const void* from;
    void* to;
  };
  // Queues one collective on each member, which are GPUs that differ and each give `count`
  // elements. It is Unavailable, with nothing queued, if NCCL is missing or would not give the
  // result that the ops do.
  virtual Status Collect(tensor::Collective kind, tensor::Type type, int64_t count,
                         std::span<const Member> members);

  // `cost` is about the CPU's cycles for an item. There may be no items.
  virtual Status Run(tensor::Kernel kernel, int64_t items, double cost,
                     const StopCondition& stop) = 0;
  virtual Status Compute(const tensor::Routine& routine, const StopCondition& stop) = 0;
  // For host code. Only the CPU gives it the pool.
  virtual Slices slices(const StopCondition& stop) const { return Slices(nullptr, &stop); }

  // Pack fills `matrix.packed`, of that many bytes, in the form that this device's backends take.
  // It reads about `read_bytes` at a time, or with 0 in the device's own runs of rows.
  virtual int64_t PackedBytes(const Matrix& matrix) const = 0;
  virtual Status Pack(const Matrix& matrix, const RowReader& read, const Slices& slices,
                      int64_t read_bytes) = 0;

  // The backend keeps the device.
  static StatusOr<std::unique_ptr<Backend>> OpenBackend(StatusOr<std::unique_ptr<Device>> device);
  // Lends the device's own backend to one thread at a time, with scratch for products of `rows` by
  // `columns`, and waits for what `use` starts.
  Status WithBackend(int rows, int columns, absl::FunctionRef<void(Backend&)> use);

 protected:
  Device(DeviceInfo info, DeviceOptions options);

  const DeviceOptions& options() const { return options_; }
  virtual StatusOr<std::unique_ptr<Backend>> MakeBackend() = 0;

  // Reads the rows from `first` to `end` in parallel, `read_rows` at a time, and calls
  // pack(stored, first row, count) for each `group` of them.
  static Status ReadGroups(const Matrix& matrix, int first, int end, int read_rows, int group,
                           const RowReader& read, const Slices& slices,
                           absl::FunctionRef<void(const std::byte*, int, int)> pack);

 private:
  const DeviceInfo info_;
  const DeviceOptions options_;
  const std::string name_;
  const std::shared_ptr<Shares> quota_;  // also each buffer's

  std::mutex lending_;
  std::unique_ptr<Backend> lent_;  // opened on first use
  int lent_rows_ = 128;
  int lent_columns_ = 1024;
};

}  // namespace ropewalk::kernels
