// A compiled module on its devices.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/status.h"
#include "runtime/tensor/graph/callable.h"
#include "runtime/tensor/graph/compiler.h"
#include "runtime/tensor/graph/ir.h"

namespace ropewalk::tensor::graph {

// One device's part.
struct Placement {
  int replica = 0;
  int partition = 0;
  kernels::Device* device = nullptr;
  // The values that were set at load and that runs read.
  std::vector<std::pair<ValueId, Tensor>> resident;

  int64_t resident_bytes() const;
};

// Immutable, so any number of threads may run it at once. Its devices must outlive its use.
class Executable {
 public:
  // Partition p of replica r takes device r * partitions + p, unless there is just one of each:
  // then `device_id` picks it. Each device keeps only what it needs of `bound`.
  static StatusOr<std::shared_ptr<const Executable>> Load(
      std::shared_ptr<const CompiledModule> compiled, std::span<const Tensor> bound,
      const devices::DeviceSet& devices, std::optional<int> device_id, const Context& context);

  // Refuses more replicas and partitions than there are devices.
  static Status CheckDeviceCount(const CompileOptions& options, const devices::DeviceSet& devices);

  const CompiledModule& compiled() const { return *compiled_; }
  std::span<const Spec> arguments() const { return main_->arguments(); }
  std::span<const Spec> results() const { return results_; }
  int num_replicas() const { return compiled_->options.num_replicas; }
  int num_partitions() const { return compiled_->options.num_partitions; }
  // -1 with several replicas or partitions.
  int device_id() const { return placements_.size() > 1 ? -1 : placements_[0].device->id(); }
  std::span<const Placement> placements() const { return placements_; }
  // Where a replica's results are left.
  kernels::Device& device_of(int replica) const {
    return *placements_[replica * num_partitions()].device;
  }
  // What a run allocates on each device, beside copies of arguments and the ops' own scratch.
  int64_t buffer_bytes() const {
    return compiled_->plan.arena_bytes + compiled_->plan.result_bytes;
  }

  Status CheckReplicaCount(size_t given) const;
  Status CheckArgumentCount(size_t given) const;

  // Takes each replica's arguments, on any devices, and gives each replica's results. The context
  // limits the time; its device is not used. It returns when the devices have finished.
  StatusOr<std::vector<Tensors>> Run(std::span<const Tensors> arguments, const Context& context,
                                     OpObserver* observer = nullptr) const;

 private:
  friend class Execution;
  Executable() = default;

  std::shared_ptr<const CompiledModule> compiled_;
  const Function* main_ = nullptr;
  std::vector<Spec> results_;
  Callables callables_;
  std::vector<Placement> placements_;
  std::shared_ptr<void> reservation_;
};

// The options of the slice that gives a partition what a kShard node asks for.
Options ShardSlice(const Node& node, const Spec& share, int partition);

// Refuses what would pass the device's quota. `what` starts the error.
Status CheckRoom(const kernels::Device& device, int64_t bytes, std::string_view what);

// Ops over one tensor on each of several devices. Output i is on the device of input i.
Status AllReduce(const Context& context, const Options& options, std::span<const Tensor> inputs,
                 std::span<const Tensor> outputs);
Status AllGather(const Context& context, const Options& options, std::span<const Tensor> inputs,
                 std::span<const Tensor> outputs);

}  // namespace ropewalk::tensor::graph
