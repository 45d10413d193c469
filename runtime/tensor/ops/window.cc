#include <algorithm>

#include "runtime/tensor/launch.h"
#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/families.h"
#include "runtime/tensor/ops/folding.h"

namespace ropewalk::tensor::ops {
namespace {

Opcode OpcodeOf(const Op& op) { return static_cast<Opcode>(op.variant); }

StatusOr<Tensor> Filled(const Context& context, Spec spec, double value) {
  RW_ASSIGN_OR_RETURN(Tensor tensor, context.Allocate(std::move(spec)));
  RW_RETURN_IF_ERROR(Fill(context, value, tensor));
  return tensor;
}

// Each window's total, in the wide type.
StatusOr<Tensor> CombineWindows(const Context& context, Opcode opcode, const Tensor& padded,
                                const Folding& folding) {
  const Type wide = WideType(padded.type());
  RW_ASSIGN_OR_RETURN(Tensor totals, Filled(context, {wide, folding.shape}, IdentityOf(opcode)));
  RW_RETURN_IF_ERROR(
      Fold(context, CombiningCode(opcode, padded.type(), wide), padded, folding, totals));
  return totals;
}

StatusOr<Specs> InferWindow(const Signature& call) {
  const Spec& input = call.inputs[0];
  if (OpcodeOf(call.op) == Opcode::kMin || OpcodeOf(call.op) == Opcode::kMax) {
    RW_RETURN_IF_ERROR(RequireOrdered(input.type));
  }
  RW_ASSIGN_OR_RETURN(const Windows windows, PlanWindows(input, call.options));
  return One(input.type, windows.folding.shape);
}

Status EvaluateWindow(const Call& call) {
  const Context& context = call.context;
  const Tensor& input = call.inputs[0];
  const Opcode opcode = OpcodeOf(call.op);
  RW_ASSIGN_OR_RETURN(const Windows windows, PlanWindows(input.spec(), call.options));
  RW_ASSIGN_OR_RETURN(const Tensor identity,
                      Filled(context, {input.type(), {}}, IdentityOf(opcode)));
  RW_ASSIGN_OR_RETURN(const Tensor padded,
                      PadForWindows(context, input, windows, identity, input.type()));
  RW_ASSIGN_OR_RETURN(const Tensor totals,
                      CombineWindows(context, opcode, padded, windows.folding));
  return ConvertInto(context, totals, call.outputs[0]);
}

StatusOr<Specs> InferWindowScatter(const Signature& call) {
  const Spec& source = call.inputs[1];
  for (const Spec& input : call.inputs) RW_RETURN_IF_ERROR(RequireOrdered(input.type));
  RW_RETURN_IF_ERROR(RequireScalar(call.inputs[2], "init_value"));
  RW_ASSIGN_OR_RETURN(const Windows windows, PlanWindows(call.inputs[0], call.options));
  if (source.shape != windows.folding.shape) {
    return InvalidArgument("the source must have shape {}, with an element for each window",
                           ToString(windows.folding.shape));
  }
  return One(Promote(source.type, call.inputs[2].type), call.inputs[0].shape);
}

// The offset, in the padded tensor, of each window's last extreme.
StatusOr<Tensor> ChooseInWindows(const Call& call, const Windows& windows) {
  const Context& context = call.context;
  const Folding& folding = windows.folding;
  const Type type = Promote(call.inputs[0].type(), call.inputs[2].type());
  RW_ASSIGN_OR_RETURN(const Tensor padded,
                      PadForWindows(context, call.inputs[0], windows, call.inputs[2], type));
  RW_ASSIGN_OR_RETURN(const Tensor extremes,
                      CombineWindows(context, OpcodeOf(call.op), padded, folding));
  RW_ASSIGN_OR_RETURN(Tensor offsets, Filled(context, {Type::kS64, folding.shape}, 0));
  const Ints dense = StridesOf(folding.shape);
  const tensor::Operand inputs[] = {{&padded, folding.strides, 0, folding.fold_strides},
                                    {nullptr, folding.strides, 0, folding.fold_strides},
                                    {&extremes, dense},
                                    {&offsets, dense}};
  RW_RETURN_IF_ERROR(RunCode(context, LocatingCode(type, true), folding.shape, inputs, inputs[3],
                             folding.fold_shape));
  return offsets;
}

Status EvaluateWindowScatter(const Call& call) {
  const Context& context = call.context;
  const Tensor& init_value = call.inputs[2];
  const Tensor& output = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const Windows windows, PlanWindows(call.inputs[0].spec(), call.options));
  RW_ASSIGN_OR_RETURN(const Tensor offsets, ChooseInWindows(call, windows));
  RW_RETURN_IF_ERROR(ConvertInto(context, init_value, output));
  RW_ASSIGN_OR_RETURN(const Tensor sums,
                      PadForWindows(context, output, windows, init_value, output.type()));
  RW_RETURN_IF_ERROR(Scatter(context, offsets, call.inputs[1], {}, {}, true, sums));
  if (sums.data() == output.data()) return OkStatus();
  Ints unpadding = windows.padding;
  for (int64_t& amount : unpadding) amount = -amount;
  return PlaceInPadding(context, sums, unpadding, output);
}

}  // namespace

StatusOr<Windows> PlanWindows(const Spec& input, const Options& options) {
  const int rank = input.rank();
  Windows windows;
  Folding& folding = windows.folding;
  RW_ASSIGN_OR_RETURN(folding.fold_shape, options.GetInts("window_dimensions"));
  RW_ASSIGN_OR_RETURN(const Ints steps, options.GetSteps("strides", rank));
  RW_ASSIGN_OR_RETURN(const Ints dilations, options.GetSteps("window_dilations", rank));
  const auto is_positive = [](int64_t size) { return size > 0; };
  if (std::ssize(folding.fold_shape) != rank ||
      !std::ranges::all_of(folding.fold_shape, is_positive)) {
    return InvalidArgument("option `window_dimensions` must have {} positive sizes, but is {}",
                           rank, ToString(folding.fold_shape));
  }
  Ints extents;
  for (int axis = 0; axis < rank; ++axis) {
    if (folding.fold_shape[axis] - 1 > kMaxBytes / dilations[axis]) {
      return InvalidArgument("a window of {}, dilated by {}, overflows 2^56",
                             folding.fold_shape[axis], dilations[axis]);
    }
    extents.push_back((folding.fold_shape[axis] - 1) * dilations[axis] + 1);
  }
  RW_ASSIGN_OR_RETURN(const Ints edges, options.GetPadding("padding", extents));
  for (int axis = 0; axis < rank; ++axis) {
    windows.padding.insert(windows.padding.end(), {edges[2 * axis], edges[2 * axis + 1], 0});
  }
  RW_ASSIGN_OR_RETURN(windows.padded_shape, PaddedShape(input.shape, windows.padding));
  RW_RETURN_IF_ERROR(Validate({input.type, windows.padded_shape}));

  const Ints strides = StridesOf(windows.padded_shape);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = windows.padded_shape[axis];
    if (extents[axis] > size && input.shape[axis] > 0) {
      return InvalidArgument("a window spans {} along axis {}, which has {} once padded",
                             extents[axis], axis, size);
    }
    folding.shape.push_back(extents[axis] > size ? 0 : (size - extents[axis]) / steps[axis] + 1);
    folding.strides.push_back(strides[axis] * std::min(steps[axis], size));
    folding.fold_strides.push_back(strides[axis] * std::min(dilations[axis], size));
  }
  return windows;
}

std::vector<OptionDoc> WindowOptions() {
  return {
      {"window_dimensions"}, {"strides", "1"}, {"padding", "`valid`"}, {"window_dilations", "1"}};
}

StatusOr<Tensor> PadForWindows(const Context& context, const Tensor& tensor, const Windows& windows,
                               const Tensor& value, Type type) {
  if (std::ranges::count(windows.padding, 0) == std::ssize(windows.padding)) {
    return Convert(context, tensor, type);
  }
  RW_ASSIGN_OR_RETURN(Tensor padded, context.Allocate({type, windows.padded_shape}));
  RW_RETURN_IF_ERROR(ConvertInto(context, value, padded));
  RW_RETURN_IF_ERROR(PlaceInPadding(context, tensor, windows.padding, padded));
  return padded;
}

Status Fold(const Context& context, const Code& code, const Tensor& tensor, const Folding& folding,
            const Tensor& totals) {
  const tensor::Operand inputs[] = {{&tensor, folding.strides, 0, folding.fold_strides},
                                    {&totals, StridesOf(folding.shape)}};
  return RunCode(context, code, folding.shape, inputs, inputs[1], folding.fold_shape);
}

void AddWindowOps(OpRows& table) {
  const auto add = [&](std::string_view name, Opcode opcode, std::string_view doc) {
    table.Add(name, Family::kWindow, "tensor", WindowOptions(), doc, InferWindow, EvaluateWindow, 0,
              static_cast<int>(opcode));
  };
  add("window_sum", Opcode::kAdd, "Each window's sum, in the tensor's type.");
  add("window_max", Opcode::kMax, "Each window's largest element, or NaN. Not complex.");
  add("window_min", Opcode::kMin, "Each window's smallest element, or NaN. Not complex.");
  add("window_product", Opcode::kMultiply, "Each window's product, in the tensor's type.");

  std::vector<OptionDoc> undilated = WindowOptions();
  undilated.pop_back();
  table.Add("window_scatter_max", Family::kWindow, "tensor, source, init_value", undilated,
            "`init_value` everywhere, plus each window's source element at the place of its "
            "last maximum. Padding holds `init_value`. Not complex.",
            InferWindowScatter, EvaluateWindowScatter, 0, static_cast<int>(Opcode::kMax));
  table.Add("window_scatter_min", Family::kWindow, "tensor, source, init_value", undilated,
            "The same at each window's last minimum.", InferWindowScatter, EvaluateWindowScatter, 0,
            static_cast<int>(Opcode::kMin));
}

}  // namespace ropewalk::tensor::ops
