// One run of an executable. One thread takes all devices through each node in turn: GPUs work
// behind it side by side, and CPU devices share the compute pool anyway.
#include <utility>

#include "runtime/tensor/graph/executable.h"
#include "runtime/tensor/graph/module_ops.h"
#include "runtime/tensor/movement.h"

namespace ropewalk::tensor::graph {

class Execution {
 public:
  Execution(const Executable& executable, const Context& context, OpObserver* observer)
      : executable_(executable),
        main_(*executable.main_),
        plan_(executable.compiled().plan),
        context_(context),
        observer_(observer) {}

  StatusOr<std::vector<Tensors>> Run(std::span<const Tensors> arguments) {
    RW_RETURN_IF_ERROR(CheckArguments(arguments));
    for (const Placement& placement : executable_.placements()) {
      RW_RETURN_IF_ERROR(CheckRoom(*placement.device, executable_.buffer_bytes(), "a run"));
    }
    for (const Placement& placement : executable_.placements()) {
      RW_RETURN_IF_ERROR(AddFrame(placement, arguments[placement.replica]));
    }
    for (const Node& node : main_.nodes) {
      if (node.at_load) continue;
      RW_RETURN_IF_ERROR(context_.Check());
      const auto start = Context::Clock::now();
      RW_RETURN_IF_ERROR(RunNode(node));
      if (observer_) observer_->OnOp(FamilyOf(node), Context::Clock::now() - start);
    }
    std::vector<Tensors> results;
    for (Frame& frame : frames_) {
      if (frame.placement.partition == 0) {
        RW_ASSIGN_OR_RETURN(results.emplace_back(), Fetch(frame, main_.results));
      }
      RW_RETURN_IF_ERROR(frame.context.device().Wait());
    }
    return results;
  }

 private:
  struct Frame {
    const Placement& placement;
    Context context;
    Tensor arena;
    std::vector<Tensor> values;  // an argument stays where it was until an op needs all of it
  };

  static int FamilyOf(const Node& node) {
    if (node.kind == Kind::kOp) return static_cast<int>(node.op->family);
    return node.kind == Kind::kFused ? kFusedFamily : kCollectiveFamily;
  }

  Status CheckArguments(std::span<const Tensors> arguments) const {
    RW_RETURN_IF_ERROR(executable_.CheckReplicaCount(arguments.size()));
    for (const Tensors& given : arguments) {
      RW_RETURN_IF_ERROR(executable_.CheckArgumentCount(given.size()));
      for (size_t i = 0; i < given.size(); ++i) {
        if (given[i].spec() == main_.values[i]) continue;
        return InvalidArgument("argument {} of main is {}, but it was given {}", i,
                               ToString(main_.values[i]), ToString(given[i].spec()));
      }
    }
    return OkStatus();
  }

  Status AddFrame(const Placement& placement, const Tensors& arguments) {
    Frame frame{
        placement, context_.On(*placement.device), {}, {arguments.begin(), arguments.end()}};
    RW_ASSIGN_OR_RETURN(frame.arena, frame.context.Allocate({Type::kU8, {plan_.arena_bytes}, {}}));
    frame.values.resize(main_.values.size());
    for (const auto& [id, value] : placement.resident) frame.values[id] = value;
    frames_.push_back(std::move(frame));
    return OkStatus();
  }

  static StatusOr<Tensors> Fetch(Frame& frame, const std::vector<ValueId>& ids) {
    Tensors tensors;
    for (const ValueId id : ids) {
      RW_ASSIGN_OR_RETURN(frame.values[id], frame.values[id].To(frame.context.device()));
      tensors.push_back(frame.values[id]);
    }
    return tensors;
  }

  StatusOr<Tensors> MakeOutputs(Frame& frame, const Node& node) const {
    Tensors outputs;
    for (const ValueId id : node.outputs) {
      if (plan_.offsets[id] == BufferPlan::kNotInArena) {
        RW_ASSIGN_OR_RETURN(frame.values[id], frame.context.Allocate(main_.values[id]));
      } else {
        frame.values[id] = frame.arena.View(main_.values[id], plan_.offsets[id]);
      }
      outputs.push_back(frame.values[id]);
    }
    return outputs;
  }

  Status RunNode(const Node& node) {
    if (node.kind == Kind::kAllReduce || node.kind == Kind::kAllGather) return RunCollective(node);
    for (Frame& frame : frames_) {
      RW_RETURN_IF_ERROR(node.kind == Kind::kShard ? RunShard(frame, node) : RunLocal(frame, node));
    }
    return OkStatus();
  }

  Status RunLocal(Frame& frame, const Node& node) const {
    RW_ASSIGN_OR_RETURN(const Tensors inputs, Fetch(frame, node.inputs));
    if (node.Is(kView)) {
      frame.values[node.outputs[0]] = inputs[0].View(main_.values[node.outputs[0]]);
      return OkStatus();
    }
    RW_ASSIGN_OR_RETURN(const Tensors outputs, MakeOutputs(frame, node));
    const Context& context = frame.context;
    if (node.kind == Kind::kFused) return node.fusion->program.Run(context, inputs, outputs[0]);
    if (node.kind == Kind::kReplicaId) {
      return Fill(context, frame.placement.replica, outputs[0]);
    }
    if (node.callee.empty()) return Evaluate(context, *node.op, inputs, node.options, outputs);
    return Evaluate(context, *node.op, inputs, LinkedOptions(node, executable_.callables_),
                    outputs);
  }

  Status RunShard(Frame& frame, const Node& node) const {
    const Tensor whole = frame.values[node.inputs[0]];
    RW_ASSIGN_OR_RETURN(const Tensors outputs, MakeOutputs(frame, node));
    const Options slice = ShardSlice(node, outputs[0].spec(), frame.placement.partition);
    if (&whole.device() == &frame.context.device()) {
      return Evaluate(frame.context, KnownOp("slice"), std::span(&whole, 1), slice, outputs);
    }
    RW_ASSIGN_OR_RETURN(const Tensor share,
                        ops::Apply(context_.On(whole.device()), "slice", {whole}, slice));
    return share.CopyTo(outputs[0]);
  }

  Status RunCollective(const Node& node) {
    const bool by_replica = node.across_partitions;
    const int groups = by_replica ? executable_.num_replicas() : executable_.num_partitions();
    std::vector<Tensors> inputs(groups), outputs(groups);
    for (Frame& frame : frames_) {
      const int group = by_replica ? frame.placement.replica : frame.placement.partition;
      RW_ASSIGN_OR_RETURN(const Tensors input, Fetch(frame, node.inputs));
      RW_ASSIGN_OR_RETURN(const Tensors output, MakeOutputs(frame, node));
      inputs[group].push_back(input[0]);
      outputs[group].push_back(output[0]);
    }
    const auto collective = node.kind == Kind::kAllReduce ? AllReduce : AllGather;
    for (int group = 0; group < groups; ++group) {
      RW_RETURN_IF_ERROR(collective(context_, node.options, inputs[group], outputs[group]));
    }
    return OkStatus();
  }

  const Executable& executable_;
  const Function& main_;
  const BufferPlan& plan_;
  const Context& context_;
  OpObserver* const observer_;
  std::vector<Frame> frames_;
};

Status Executable::CheckReplicaCount(size_t given) const {
  if (std::cmp_equal(given, num_replicas())) return OkStatus();
  return InvalidArgument("the executable has {} replicas, but arguments were given for {}",
                         num_replicas(), given);
}

Status Executable::CheckArgumentCount(size_t given) const {
  if (given == arguments().size()) return OkStatus();
  return InvalidArgument("main takes {} arguments, not {}", arguments().size(), given);
}

StatusOr<std::vector<Tensors>> Executable::Run(std::span<const Tensors> arguments,
                                               const Context& context, OpObserver* observer) const {
  return Execution(*this, context, observer).Run(arguments);
}

Status CheckRoom(const kernels::Device& device, int64_t bytes, std::string_view what) {
  return bytes <= device.room_bytes() ? OkStatus() : device.NoRoom(bytes, what);
}

}  // namespace ropewalk::tensor::graph
