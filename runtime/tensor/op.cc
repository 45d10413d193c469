#include "runtime/tensor/op.h"

#include <algorithm>

#include "base/text.h"

namespace ropewalk::tensor {
namespace {

std::string SpecText(const Spec& spec) { return ToString(spec); }
std::string SpecText(const Tensor& tensor) { return ToString(tensor.spec()); }

// Puts "add(f32[2], s8[3]): " before an error.
template <typename Input>
Status InCall(const Status& status, const Op& op, std::span<const Input> inputs) {
  if (status.ok()) return status;
  constexpr size_t kMostShown = 6;
  std::string call = fmt::format("{}(", op.name);
  for (size_t i = 0; i < std::min(inputs.size(), kMostShown); ++i) {
    call += (i > 0 ? ", " : "") + SpecText(inputs[i]);
  }
  return WithContext(status, call + (inputs.size() > kMostShown ? ", ...)" : ")"));
}

StatusOr<Specs> CheckedSpecs(const Op& op, std::span<const Spec> inputs, const Options& options) {
  RW_RETURN_IF_ERROR(CheckForm(op, inputs.size(), options));
  for (const Spec& input : inputs) {
    if (input.packed && !op.Is(kTakesPacked)) {
      return InvalidArgument("a model's packed weight is not taken; dequantize it first");
    }
  }
  RW_ASSIGN_OR_RETURN(Specs outputs, op.infer({op, inputs, options}));
  for (const Spec& output : outputs) RW_RETURN_IF_ERROR(Validate(output));
  return outputs;
}

// Allocates the outputs before it moves any input, so that too large a result costs no copy.
Status Prepare(const Context& context, const Op& op, std::span<const Tensor> inputs, Specs& specs,
               Tensors& moved, Tensors& outputs) {
  for (size_t i = 0; i < specs.size() && !op.Is(kView); ++i) {
    RW_ASSIGN_OR_RETURN(outputs.emplace_back(), context.Allocate(std::move(specs[i])));
  }
  const auto is_here = [&](const Tensor& input) { return &input.device() == &context.device(); };
  if (std::ranges::all_of(inputs, is_here)) return OkStatus();
  for (const Tensor& input : inputs) {
    RW_ASSIGN_OR_RETURN(moved.emplace_back(), input.To(context.device()));
  }
  return OkStatus();
}

StatusOr<Tensors> ApplyInspect(const Context& context, const Op& op, std::span<const Tensor> inputs,
                               const Options& options) {
  RW_RETURN_IF_ERROR(CheckForm(op, inputs.size(), options));
  RW_ASSIGN_OR_RETURN(const int64_t limit, options.GetInt("limit", 50));
  RW_ASSIGN_OR_RETURN(const std::string text, Inspect(inputs[0], limit));
  RW_ASSIGN_OR_RETURN(Tensor output,
                      Tensor::FromBytes(context.device(), {Type::kU8, {std::ssize(text)}},
                                        std::as_bytes(std::span(text))));
  return Tensors{std::move(output)};
}

}  // namespace

std::string_view Name(Family family) {
  constexpr std::string_view kNames[kFamilyCount] = {
      "create", "move",  "unary",  "binary",  "ternary",        "reduce",   "index",
      "shape",  "order", "window", "product", "linear_algebra", "function", "model"};
  return kNames[static_cast<int>(family)];
}

Status CheckForm(const Op& op, int64_t inputs, const Options& options) {
  if (inputs < op.min_inputs || inputs > op.max_inputs) {
    const std::string count = op.min_inputs == op.max_inputs
                                  ? std::to_string(op.min_inputs)
                                  : fmt::format("{} to {}", op.min_inputs, op.max_inputs);
    return InvalidArgument("it takes {} inputs ({}), but {} were given", count,
                           op.inputs.empty() ? "none" : op.inputs, inputs);
  }
  for (const auto& [name, value] : options) {
    if (std::ranges::count(op.options, name, &OptionDoc::name) > 0) continue;
    std::string known;
    for (const OptionDoc& option : op.options) {
      known += fmt::format("{}`{}`", known.empty() ? "" : ", ", option.name);
    }
    return InvalidArgument("there is no option `{}`; it has {}", Printable(name.substr(0, 64)),
                           known.empty() ? "none" : known);
  }
  return OkStatus();
}

StatusOr<Specs> Infer(const Op& op, std::span<const Spec> inputs, const Options& options) {
  StatusOr<Specs> outputs = CheckedSpecs(op, inputs, options);
  if (!outputs.ok()) return InCall(outputs.status(), op, inputs);
  return outputs;
}

Status Evaluate(const Context& context, const Op& op, std::span<const Tensor> inputs,
                const Options& options, std::span<const Tensor> outputs) {
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.elements() == 0; })) {
    return OkStatus();
  }
  if (op.family == Family::kProduct || op.family == Family::kLinearAlgebra ||
      op.family == Family::kModel) {
    RW_RETURN_IF_ERROR(InCall(context.device().RequireChecked(op.name), op, inputs));
  }
  return InCall(op.evaluate({op, inputs, options, outputs, context}), op, inputs);
}

StatusOr<Tensors> Apply(const Context& context, const Op& op, std::span<const Tensor> inputs,
                        const Options& options) {
  if (op.evaluate == nullptr) {
    StatusOr<Tensors> text = ApplyInspect(context, op, inputs, options);
    if (!text.ok()) return InCall(text.status(), op, inputs);
    return text;
  }
  absl::InlinedVector<Spec, 3> input_specs;
  for (const Tensor& input : inputs) input_specs.push_back(input.spec());
  RW_ASSIGN_OR_RETURN(Specs specs, Infer(op, input_specs, options));
  Tensors moved;
  Tensors outputs;
  RW_RETURN_IF_ERROR(InCall(Prepare(context, op, inputs, specs, moved, outputs), op, inputs));
  if (!moved.empty()) inputs = moved;
  if (op.Is(kView)) return Tensors{inputs[0].View(std::move(specs[0]))};
  RW_RETURN_IF_ERROR(Evaluate(context, op, inputs, options, outputs));
  return outputs;
}

}  // namespace ropewalk::tensor
