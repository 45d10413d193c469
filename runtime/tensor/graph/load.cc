// Runs the nodes that are marked at_load, and leaves what runs will read on each device.
#include <algorithm>
#include <utility>

#include "runtime/tensor/graph/executable.h"

namespace ropewalk::tensor::graph {
namespace {

// One value at a time is worked out for all devices, and dropped after its last use. A weight is
// cut where it lies, so no other device ever holds more than its share.
class Loader {
 public:
  Loader(const Function& main, std::span<const Tensor> bound, std::span<Placement> placements,
         const Context& context)
      : main_(main),
        bound_(bound),
        placements_(placements),
        context_(context),
        values_(main.values.size()),
        is_resident_(main.values.size()),
        last_readers_(main.values.size(), -1) {
    for (const ValueId result : main.results) is_resident_[result] = true;
    for (int at = 0; at < std::ssize(main.nodes); ++at) {
      for (const ValueId input : main.nodes[at].inputs) {
        if (main.nodes[at].at_load) last_readers_[input] = at;
        if (!main.nodes[at].at_load) is_resident_[input] = true;
      }
    }
  }

  Status Run() {
    for (int at = 0; at < std::ssize(main_.nodes); ++at) {
      const Node& node = main_.nodes[at];
      if (!node.at_load) continue;
      RW_RETURN_IF_ERROR(context_.Check());
      RW_RETURN_IF_ERROR(Compute(node));
      for (const ValueId output : node.outputs) {
        if (is_resident_[output]) RW_RETURN_IF_ERROR(Keep(output));
      }
      for (const auto* ids : {&node.inputs, &node.outputs}) {
        for (const ValueId id : *ids) {
          if (last_readers_[id] <= at) values_[id].clear();
        }
      }
    }
    for (const Placement& placement : placements_) RW_RETURN_IF_ERROR(placement.device->Wait());
    return OkStatus();
  }

 private:
  const Tensor& ValueFor(ValueId id, size_t place) const {
    return values_[id][values_[id].size() == 1 ? 0 : place];
  }

  Status Compute(const Node& node) {
    if (node.kind == Kind::kLiteral || node.kind == Kind::kBound) {
      values_[node.outputs[0]] = {node.kind == Kind::kLiteral ? node.literal : bound_[node.bound]};
      return OkStatus();
    }
    bool differs = node.kind == Kind::kShard;
    for (const ValueId input : node.inputs) differs |= values_[input].size() > 1;
    for (size_t place = 0; place < (differs ? placements_.size() : 1); ++place) {
      RW_ASSIGN_OR_RETURN(const Tensors outputs, ComputeFor(node, place, differs));
      for (size_t i = 0; i < outputs.size(); ++i) values_[node.outputs[i]].push_back(outputs[i]);
    }
    return OkStatus();
  }

  StatusOr<Tensors> ComputeFor(const Node& node, size_t place, bool differs) const {
    const Placement& placement = placements_[place];
    Tensors inputs;
    for (const ValueId input : node.inputs) inputs.push_back(ValueFor(input, place));
    if (node.kind == Kind::kShard) {
      const Options slice = ShardSlice(node, main_.values[node.outputs[0]], placement.partition);
      RW_ASSIGN_OR_RETURN(Tensor share,
                          ops::Apply(context_.On(inputs[0].device()), "slice", {inputs[0]}, slice));
      RW_ASSIGN_OR_RETURN(share, share.To(*placement.device));
      return Tensors{share};
    }
    const bool stays = placements_.size() > 1 && !differs && !inputs.empty() &&
                       &inputs[0].device() != &HostDevice();
    return Apply(context_.On(stays ? inputs[0].device() : *placement.device), *node.op, inputs,
                 node.options);
  }

  Status Keep(ValueId id) {
    for (size_t place = 0; place < placements_.size(); ++place) {
      Placement& placement = placements_[place];
      RW_ASSIGN_OR_RETURN(Tensor local, ValueFor(id, place).To(*placement.device));
      placement.resident.emplace_back(id, std::move(local));
    }
    return OkStatus();
  }

  const Function& main_;
  const std::span<const Tensor> bound_;
  const std::span<Placement> placements_;
  const Context& context_;
  std::vector<std::vector<Tensor>> values_;  // one for all placements, or one for each
  std::vector<bool> is_resident_;
  std::vector<int> last_readers_;  // among the nodes that run at load
};

Status CheckBound(std::span<const Spec> declared, std::span<const Tensor> bound) {
  if (std::ranges::equal(declared, bound, {}, {}, &Tensor::spec)) return OkStatus();
  return InvalidArgument("the bound tensors are not those that the module declares");
}

}  // namespace

int64_t Placement::resident_bytes() const {
  int64_t bytes = 0;
  for (const auto& [id, value] : resident) bytes += value.bytes();
  return bytes;
}

Status Executable::CheckDeviceCount(const CompileOptions& options,
                                    const devices::DeviceSet& devices) {
  const int64_t needed = int64_t{options.num_replicas} * options.num_partitions;
  if (needed <= devices.size()) return OkStatus();
  return InvalidArgument(
      "{} replicas of {} partitions need {} devices, but there are {}; see --cpu-devices",
      options.num_replicas, options.num_partitions, needed, devices.size());
}

StatusOr<std::shared_ptr<const Executable>> Executable::Load(
    std::shared_ptr<const CompiledModule> compiled, std::span<const Tensor> bound,
    const devices::DeviceSet& devices, std::optional<int> device_id, const Context& context) {
  RW_RETURN_IF_ERROR(CheckDeviceCount(compiled->options, devices));
  RW_RETURN_IF_ERROR(CheckBound(compiled->module.bound, bound));
  std::shared_ptr<Executable> executable(new Executable);
  const int partitions = compiled->options.num_partitions;
  const int count = compiled->options.num_replicas * partitions;
  for (int id = 0; id < count; ++id) {
    RW_ASSIGN_OR_RETURN(kernels::Device * device,
                        devices.Find(count == 1 ? device_id.value_or(0) : id));
    executable->placements_.push_back({id / partitions, id % partitions, device, {}});
  }
  // The compiled form is in the host's memory, and a quota must bound that too.
  RW_ASSIGN_OR_RETURN(kernels::Device * cpu, devices.Find("cpu"));
  RW_ASSIGN_OR_RETURN(executable->reservation_, cpu->Reserve(compiled->host_bytes));

  const Function& main = compiled->module.main();
  RW_ASSIGN_OR_RETURN(executable->callables_, LinkFunctions(compiled->module, bound));
  RW_RETURN_IF_ERROR(Loader(main, bound, executable->placements_, context).Run());
  executable->main_ = &main;
  executable->results_ = main.SpecsOf(main.results);
  executable->compiled_ = std::move(compiled);
  return {std::move(executable)};
}

Options ShardSlice(const Node& node, const Spec& share, int partition) {
  const int64_t axis = node.options.GetInt("axis").value();
  Ints starts(share.rank(), 0);
  starts[axis] = partition * share.shape[axis];
  return {{"start_indices", starts}, {"lengths", share.shape}};
}

}  // namespace ropewalk::tensor::graph
