#include "runtime/tensor/graph/callable.h"

#include <algorithm>
#include <utility>

#include "runtime/tensor/graph/passes.h"

namespace ropewalk::tensor::graph {
namespace {

// None unless the function is a short chain of elementwise ops on scalars.
std::optional<Program> AsProgram(const Function& function) {
  const auto is_scalar = [](const Spec& spec) { return spec.rank() == 0; };
  if (function.results.size() != 1 || std::ssize(function.nodes) > kMaxProgramSteps ||
      function.argument_count > kMaxProgramInputs ||
      !std::ranges::all_of(function.arguments(), is_scalar)) {
    return std::nullopt;
  }
  std::vector<Type> types;
  std::map<ValueId, int> numbers;
  for (ValueId id = 0; id < function.argument_count; ++id) {
    types.push_back(function.values[id].type);
    numbers[id] = id;
  }
  std::vector<ProgramStep> steps;
  for (const Node& node : function.nodes) {
    std::optional<ProgramStep> step = ConstantStep(node);
    if (!step && node.Is(kElementwise)) step = {node.op, {}, node.options};
    if (!step || !is_scalar(function.values[node.outputs[0]])) return std::nullopt;
    for (const ValueId input : node.inputs) step->operands.push_back(numbers.at(input));
    numbers[node.outputs[0]] = static_cast<int>(types.size() + steps.size());
    steps.push_back(*std::move(step));
  }
  // With dead code gone, the result is the last step's or else an argument.
  if (const ValueId result = function.results[0]; steps.empty()) {
    steps.push_back({&KnownOp("as_type"), {result}, {{"type", types[result]}}});
  }
  StatusOr<Program> program = Program::Compile(types, steps);
  if (!program.ok()) return std::nullopt;
  return *std::move(program);
}

class Callable final : public tensor::Function {
 public:
  Callable(graph::Function body, std::optional<Program> program)
      : body_(std::move(body)),
        results_(body_.SpecsOf(body_.results)),
        last_readers_(LastReaders(body_)),
        program_(std::move(program)) {}

  std::string_view name() const override { return body_.name; }
  std::span<const Spec> arguments() const override { return body_.arguments(); }
  std::span<const Spec> results() const override { return results_; }
  const Program* program() const override { return program_ ? &*program_ : nullptr; }

  StatusOr<Tensors> Call(const Context& context, std::span<const Tensor> arguments) const override {
    std::vector<Tensor> values(arguments.begin(), arguments.end());
    values.resize(body_.values.size());
    RW_RETURN_IF_ERROR(context.Check());
    for (int at = 0; at < std::ssize(body_.nodes); ++at) {
      const Node& node = body_.nodes[at];
      if (node.kind == Kind::kLiteral) {
        values[node.outputs[0]] = node.literal;
        continue;
      }
      RW_RETURN_IF_ERROR(context.Check());
      Tensors inputs;
      for (const ValueId input : node.inputs) inputs.push_back(values[input]);
      RW_ASSIGN_OR_RETURN(const Tensors outputs, Apply(context, *node.op, inputs, node.options));
      for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = outputs[i];
      for (const ValueId input : node.inputs) {
        if (last_readers_[input] == at) values[input] = {};
      }
    }
    Tensors results;
    for (const ValueId result : body_.results) {
      RW_ASSIGN_OR_RETURN(results.emplace_back(), values[result].To(context.device()));
    }
    return results;
  }

 private:
  const graph::Function body_;  // only ops of the table, and literals on any device
  const std::vector<Spec> results_;
  const std::vector<int> last_readers_;
  const std::optional<Program> program_;
};

}  // namespace

StatusOr<Callables> LinkFunctions(const Module& module, std::span<const Tensor> bound) {
  Callables callables;
  for (const Function& function : module.functions) {
    if (function.name == "main") continue;
    Function body = function;
    for (Node& node : body.nodes) {
      if (node.IsCollective()) {
        return InvalidArgument("{} has {}, which only main and the functions that it calls may",
                               function.name, node.name());
      }
      node.options = LinkedOptions(node, callables);
      if (node.kind != Kind::kBound) continue;
      node.kind = Kind::kLiteral;
      node.literal = bound[node.bound];
    }
    callables[function.name] = std::make_shared<Callable>(std::move(body), AsProgram(function));
  }
  return callables;
}

StatusOr<Callables> CompileFunctions(const SourceModule& source, std::span<const Tensor> bound,
                                     const Context& context) {
  RW_ASSIGN_OR_RETURN(Module module, Verify(source, 1));
  for (Function& function : module.functions) function.is_public = true;
  RW_RETURN_IF_ERROR(Simplify(module, context));
  return LinkFunctions(module, bound);
}

Options LinkedOptions(const Node& node, const Callables& callables) {
  Options options = node.options;
  if (!node.callee.empty()) options.Set("function", callables.at(node.callee));
  return options;
}

}  // namespace ropewalk::tensor::graph
