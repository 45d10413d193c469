#include "runtime/tensor/graph/module_ops.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace ropewalk::tensor::graph {
namespace {

// Stands in for a function while its op is checked.
class Declaration final : public tensor::Function {
 public:
  explicit Declaration(const SourceFunction& source) : source_(source) {}

  std::string_view name() const override { return source_.name; }
  std::span<const Spec> arguments() const override { return source_.arguments; }
  std::span<const Spec> results() const override { return source_.result_specs; }
  const Program* program() const override { return nullptr; }
  StatusOr<Tensors> Call(const Context&, std::span<const Tensor>) const override {
    return Internal("{} has no body yet", name());
  }

 private:
  const SourceFunction& source_;
};

Status CheckForm(std::span<const Spec> inputs, size_t count, const Options& options,
                 std::initializer_list<std::string_view> names) {
  if (inputs.size() != count) {
    return InvalidArgument("it takes {} inputs, not {}", count, inputs.size());
  }
  for (const auto& [name, value] : options) {
    if (std::ranges::find(names, name) != names.end()) continue;
    return InvalidArgument("it has no option {}; its options are [{}]", ToString(Value(name)),
                           fmt::join(names, ", "));
  }
  return OkStatus();
}

StatusOr<const SourceFunction*> FindCallee(const Options& options,
                                           std::span<const SourceFunction> functions) {
  const Value* value = options.Find("function");
  const std::string* name = value != nullptr ? value->As<std::string>() : nullptr;
  if (name == nullptr) return InvalidArgument("the option function must name a function");
  if (*name == "main") return InvalidArgument("main is public, and cannot be called by an op");
  const auto found = std::ranges::find(functions, *name, &SourceFunction::name);
  if (found == functions.end()) return InvalidArgument("there is no function {}", ToString(*value));
  return &*found;
}

StatusOr<Specs> InferCall(std::span<const Spec> inputs, const Options& options,
                          const SourceFunction& callee) {
  RW_RETURN_IF_ERROR(CheckForm(inputs, callee.arguments.size(), options, {"function"}));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == callee.arguments[i]) continue;
    return InvalidArgument("argument {} of {} is {}, but it was given {}", i, callee.name,
                           ToString(callee.arguments[i]), ToString(inputs[i]));
  }
  return Specs(callee.result_specs.begin(), callee.result_specs.end());
}

StatusOr<Spec> InferAllReduce(std::span<const Spec> inputs, const Options& options) {
  RW_RETURN_IF_ERROR(CheckForm(inputs, 1, options, {"reduction"}));
  RW_ASSIGN_OR_RETURN(const Op* op, ReductionOf(options));
  RW_ASSIGN_OR_RETURN(const Specs results, Infer(*op, Specs{inputs[0], inputs[0]}, {}));
  return results[0];
}

StatusOr<Spec> InferAllGather(std::span<const Spec> inputs, Options& options, int num_replicas) {
  RW_RETURN_IF_ERROR(CheckForm(inputs, 1, options, {"axis"}));
  Spec result = inputs[0];
  if (result.packed) return InvalidArgument("it cannot take a model's weight");
  if (result.rank() == 0) result.shape = {1};
  RW_ASSIGN_OR_RETURN(const int axis, options.GetAxis("axis", result.rank(), 0));
  options.Set("axis", axis);
  if (__builtin_mul_overflow(result.shape[axis], num_replicas, &result.shape[axis])) {
    return InvalidArgument("{} copies of {} are too large", num_replicas, ToString(inputs[0]));
  }
  RW_RETURN_IF_ERROR(Validate(result));
  return result;
}

StatusOr<Spec> InferResult(Node& node, std::span<const Spec> inputs, int num_replicas) {
  if (node.kind == Kind::kAllReduce) return InferAllReduce(inputs, node.options);
  if (node.kind == Kind::kAllGather) return InferAllGather(inputs, node.options, num_replicas);
  if (node.kind == Kind::kReplicaId) {
    RW_RETURN_IF_ERROR(CheckForm(inputs, 0, node.options, {}));
    return Spec{Type::kU32, {}, {}};
  }
  RW_ASSIGN_OR_RETURN(const std::vector<Stage> stages, LowerBatchMatmul(inputs, node.options));
  return stages.back().result;
}

StatusOr<CheckedOp> CheckModuleOp(Node node, std::span<const Spec> inputs,
                                  std::span<const SourceFunction> functions, int num_replicas) {
  if (node.kind != Kind::kCall) {
    RW_ASSIGN_OR_RETURN(const Spec result, InferResult(node, inputs, num_replicas));
    return CheckedOp{std::move(node), {result}};
  }
  RW_ASSIGN_OR_RETURN(const SourceFunction* callee, FindCallee(node.options, functions));
  RW_ASSIGN_OR_RETURN(Specs results, InferCall(inputs, node.options, *callee));
  return CheckedOp{{.kind = Kind::kCall, .callee = callee->name}, std::move(results)};
}

StatusOr<double> CombinedScale(const Options& options) {
  double scale = 1;
  for (const std::string_view name : {"a_scale", "b_scale", "output_scale"}) {
    RW_ASSIGN_OR_RETURN(const double factor, options.GetFloat(name, 1.0));
    if (!std::isfinite(factor) || factor <= 0) {
      return InvalidArgument("{} is {}, but it must be positive and finite", name, factor);
    }
    scale = name == "output_scale" ? scale / factor : scale * factor;
  }
  return scale;
}

Status AddStage(std::string_view name, std::span<const Spec> inputs, Options options,
                std::vector<Stage>& stages) {
  RW_ASSIGN_OR_RETURN(const Op* op, ops::FindOp(name));
  RW_ASSIGN_OR_RETURN(const Specs results, Infer(*op, inputs, options));
  stages.push_back({op, std::move(options), results[0]});
  return OkStatus();
}

}  // namespace

StatusOr<CheckedOp> CheckOp(std::string_view name, std::span<const Spec> inputs,
                            const Options& options, std::span<const SourceFunction> functions,
                            int num_replicas) {
  using enum Kind;
  Node node{.options = options};
  for (const Kind kind : {kCall, kBatchMatmul, kAllReduce, kAllGather, kReplicaId}) {
    node.kind = kind;
    if (node.name() != name) continue;
    StatusOr<CheckedOp> checked = CheckModuleOp(std::move(node), inputs, functions, num_replicas);
    if (!checked.ok()) return WithContext(checked.status(), name);
    return checked;
  }

  node.kind = kOp;
  RW_ASSIGN_OR_RETURN(node.op, ops::FindOp(name));
  if (node.op->family == Family::kFunction) {
    const StatusOr<const SourceFunction*> callee = FindCallee(options, functions);
    if (!callee.ok()) return WithContext(callee.status(), name);
    node.callee = (*callee)->name;
    node.options.Set("function", Value::FunctionPtr(new Declaration(**callee)));
  }
  RW_ASSIGN_OR_RETURN(Specs results, Infer(*node.op, inputs, node.options));
  node.options.Erase("function");
  return CheckedOp{std::move(node), std::move(results)};
}

StatusOr<std::vector<Stage>> LowerBatchMatmul(std::span<const Spec> inputs,
                                              const Options& options) {
  RW_RETURN_IF_ERROR(CheckForm(inputs, 2, options,
                               {"type", "a_scale", "b_scale", "output_scale", "a_zero_point",
                                "b_zero_point", "output_zero_point"}));
  const Type input = inputs[0].type;
  RW_ASSIGN_OR_RETURN(const Type output, options.GetType("type", input));
  if (output != input && (input != Type::kS8 || (output != Type::kS16 && output != Type::kS32))) {
    return InvalidArgument("inputs of type {} cannot give {}", Name(input), Name(output));
  }
  RW_ASSIGN_OR_RETURN(const double scale, CombinedScale(options));
  RW_ASSIGN_OR_RETURN(const int64_t zero_point, options.GetInt("output_zero_point", 0));
  if (zero_point != 0 && output != Type::kS8) {
    return InvalidArgument("output_zero_point is {}, but it must be 0 for {}", zero_point,
                           Name(output));
  }
  if (scale != 1 && !IsInteger(input)) return InvalidArgument("{} takes no scales", Name(input));

  Options zero_points;
  for (const char* name : {"a_zero_point", "b_zero_point"}) {
    if (const Value* value = options.Find(name)) zero_points.Set(name, *value);
  }
  std::vector<Stage> stages;
  RW_RETURN_IF_ERROR(AddStage("matmul", inputs, std::move(zero_points), stages));
  const Specs wide = {stages[0].result};
  if (wide[0].type == output) return stages;
  Options narrowing = {{"type", output}};
  if (IsInteger(output)) {
    narrowing.Set("scale", scale);
    narrowing.Set("output_zero_point", zero_point);
  }
  RW_RETURN_IF_ERROR(
      AddStage(IsInteger(output) ? "rescale" : "as_type", wide, std::move(narrowing), stages));
  return stages;
}

StatusOr<const Op*> ReductionOf(const Options& options) {
  constexpr std::string_view kOps[] = {"add", "multiply", "min", "max"};
  RW_ASSIGN_OR_RETURN(const int choice,
                      options.GetChoice("reduction", {"sum", "product", "min", "max"}));
  return &KnownOp(kOps[choice]);
}

}  // namespace ropewalk::tensor::graph
