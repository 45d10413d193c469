#include "runtime/tensor/graph/op_list.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "runtime/tensor/graph/executable.h"
#include "runtime/tensor/graph/module_ops.h"

namespace ropewalk::tensor::graph {
namespace {

constexpr int64_t kTinyElements = 4096;
constexpr int kKept = std::numeric_limits<int>::max();

// The work of these follows from their sizes, and needs neither a library nor a model's kernels.
bool IsLight(Family family) { return family <= Family::kOrder; }

Status Locate(const Status& status, size_t op, size_t count) {
  return status.ok() || count == 1 ? status : WithContext(status, fmt::format("op {}", op));
}

}  // namespace

class OpListPlanner {
 public:
  OpListPlanner(OpListSource source, const Context& context)
      : source_(std::move(source)), context_(context) {}

  StatusOr<OpList> Run() && {
    for (const Tensor& stored : source_.stored) {
      list_.slots_.push_back({stored.spec(), &stored.device(), stored});
    }
    if (!source_.functions.empty()) {
      SourceModule module{source_.functions, {}};
      for (const Tensor& stored : source_.stored) module.bound.push_back(stored.spec());
      RW_ASSIGN_OR_RETURN(callables_, CompileFunctions(module, source_.stored, context_));
    }
    for (size_t at = 0; at < source_.ops.size(); ++at) {
      RW_RETURN_IF_ERROR(Locate(AddOp(source_.ops[at]), at, source_.ops.size()));
      list_.last_steps_.push_back(static_cast<int>(list_.steps_.size()) - 1);
      if (!source_.keep[at]) continue;
      list_.kept_count_ += std::max<size_t>(list_.steps_.back().outputs.size(), 1);
      for (const int64_t output : list_.steps_.back().outputs) {
        list_.slots_[output].last_reader = kKept;
      }
    }
    list_.keep_ = std::move(source_.keep);
    RW_RETURN_IF_ERROR(CheckQuotas());
    return std::move(list_);
  }

 private:
  Status AddOp(const SourceOp& op) {
    Ints inputs;
    Specs specs;
    kernels::Device* device = source_.device;
    for (const Operand& operand : op.inputs) {
      RW_ASSIGN_OR_RETURN(const int64_t slot, Resolve(operand));
      inputs.push_back(slot);
      specs.push_back(list_.slots_[slot].spec);
      if (device == nullptr) device = list_.slots_[slot].device;
    }
    if (device == nullptr) device = &context_.device();
    // The length of its text depends on the elements, so it has no result that an op could read.
    if (op.name == "inspect") return AddStep(&KnownOp(op.name), op.options, device, inputs, {});

    RW_ASSIGN_OR_RETURN(CheckedOp checked,
                        CheckOp(op.name, specs, op.options, source_.functions, 1));
    Node& node = checked.node;
    if (node.IsCollective()) return InvalidArgument("{} works only in a module", op.name);
    if (node.kind != Kind::kBatchMatmul) {
      Options options =
          node.callee.empty() ? std::move(node.options) : LinkedOptions(node, callables_);
      return AddStep(node.op, std::move(options), device, inputs, checked.results);
    }
    RW_ASSIGN_OR_RETURN(const std::vector<Stage> stages, LowerBatchMatmul(specs, op.options));
    for (const Stage& stage : stages) {
      RW_RETURN_IF_ERROR(AddStep(stage.op, stage.options, device, inputs, {stage.result}));
      inputs = list_.steps_.back().outputs;
    }
    return OkStatus();
  }

  StatusOr<int64_t> Resolve(const Operand& operand) {
    if (operand.kind == Operand::Kind::kArgument) {
      return InvalidArgument("an argument can be an input only in a function");
    }
    if (operand.kind == Operand::Kind::kBound) return operand.index;
    if (operand.kind == Operand::Kind::kLiteral) {
      list_.slots_.push_back({operand.literal.spec(), nullptr, operand.literal});
      return std::ssize(list_.slots_) - 1;
    }
    if (operand.op < 0 || operand.op >= std::ssize(list_.last_steps_)) {
      return InvalidArgument("op {} is not an earlier op", operand.op);
    }
    const Ints& results = list_.steps_[list_.last_steps_[operand.op]].outputs;
    if (operand.index >= 0 && operand.index < std::ssize(results)) return results[operand.index];
    return InvalidArgument("op {} has no result {} that an op can read; it has {}", operand.op,
                           operand.index, results.size());
  }

  Status AddStep(const Op* op, Options options, kernels::Device* device, const Ints& inputs,
                 const Specs& results) {
    if (std::ssize(list_.slots_) + std::ssize(results) > kMaxItems) {
      return InvalidArgument("the ops have over {} inputs and results", kMaxItems);
    }
    const int at = static_cast<int>(list_.steps_.size());
    OpList::Step step{static_cast<int>(list_.last_steps_.size()), op, std::move(options), device,
                      inputs};
    list_.tiny_ &= op != nullptr && IsLight(op->family) && !device->is_gpu();
    for (const int64_t input : inputs) {
      OpList::Slot& slot = list_.slots_[input];
      slot.last_reader = std::max(slot.last_reader, at);
      list_.tiny_ &= slot.device == nullptr || !slot.device->is_gpu();
      CountElements(slot.spec);
    }
    for (const Spec& spec : results) {
      step.outputs.push_back(std::ssize(list_.slots_));
      list_.slots_.push_back({spec, device, {}, at});
      CountElements(spec);
    }
    list_.steps_.push_back(std::move(step));
    return OkStatus();
  }

  void CountElements(const Spec& spec) {
    if (!list_.tiny_) return;
    elements_ += spec.elements() + 16;  // for the tensor itself
    list_.tiny_ = elements_ <= kTinyElements;
  }

  // Counts no more than a run will need, so that nothing is refused that would have fitted.
  Status CheckQuotas() const {
    std::map<const kernels::Device*, int64_t> held;
    std::vector<int64_t> charged(list_.slots_.size());
    for (int at = 0; at < std::ssize(list_.steps_); ++at) {
      const OpList::Step& step = list_.steps_[at];
      int64_t needed = held[step.device];
      for (const int64_t output : step.outputs) {
        if (step.op == nullptr || step.op->Is(kView)) continue;
        charged[output] = list_.slots_[output].spec.bytes();
        needed = std::min(needed + charged[output], 2 * kMaxBytes);
      }
      if (needed > step.device->room_bytes()) {
        const std::string what =
            fmt::format("{}, giving {},", step.op ? step.op->name : "call", ResultsText(step));
        RW_RETURN_IF_ERROR(
            Locate(CheckRoom(*step.device, needed, what), step.source_op, list_.keep_.size()));
      }
      held[step.device] = needed;
      for (const Ints* slots : {&step.inputs, &step.outputs}) {
        for (const int64_t slot : *slots) {
          if (list_.slots_[slot].last_reader != at) continue;
          held[list_.slots_[slot].device] -= std::exchange(charged[slot], 0);
        }
      }
    }
    return OkStatus();
  }

  std::string ResultsText(const OpList::Step& step) const {
    if (step.outputs.size() != 1) return fmt::format("{} results", step.outputs.size());
    return ToString(list_.slots_[step.outputs[0]].spec);
  }

  OpListSource source_;
  const Context& context_;
  Callables callables_;
  OpList list_;
  int64_t elements_ = 0;
};

StatusOr<OpList> OpList::Plan(OpListSource source, const Context& context) {
  return OpListPlanner(std::move(source), context).Run();
}

StatusOr<std::vector<Tensors>> OpList::Run(const Context& context, OpObserver* observer) && {
  const auto run = [&](const Step& step) -> StatusOr<Tensors> {
    RW_RETURN_IF_ERROR(context.Check());
    Tensors inputs;
    for (const int64_t input : step.inputs) inputs.push_back(slots_[input].value);
    const Context placed = context.On(*step.device);
    if (step.op != nullptr) return Apply(placed, *step.op, inputs, step.options);
    RW_ASSIGN_OR_RETURN(const tensor::Function* function, step.options.GetFunction("function"));
    return function->Call(placed, inputs);
  };

  std::vector<Tensors> kept(keep_.size());
  for (int at = 0; at < std::ssize(steps_); ++at) {
    const Step& step = steps_[at];
    const auto start = Context::Clock::now();
    StatusOr<Tensors> results = run(step);
    if (!results.ok()) return Locate(results.status(), step.source_op, keep_.size());
    if (observer != nullptr) {
      const Family family = step.op != nullptr ? step.op->family : Family::kFunction;
      observer->OnOp(static_cast<int>(family), Context::Clock::now() - start);
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) slots_[step.outputs[i]].value = (*results)[i];
    for (const Ints* slots : {&step.inputs, &step.outputs}) {
      for (const int64_t slot : *slots) {
        if (slots_[slot].last_reader == at) slots_[slot].value = {};
      }
    }
    if (keep_[step.source_op] && last_steps_[step.source_op] == at) {
      kept[step.source_op] = *std::move(results);
    }
  }
  for (const Step& step : steps_) RW_RETURN_IF_ERROR(step.device->Wait());
  return kept;
}

}  // namespace ropewalk::tensor::graph
