// layer_norm, rms_norm and softmax.
#include "runtime/tensor/ops/rows.h"

namespace ropewalk::tensor::ops {
namespace {

constexpr int kCentered = 1;

StatusOr<float> ReadEpsilon(const Options& options) {
  RW_ASSIGN_OR_RETURN(const double epsilon, options.GetFloat("epsilon", 1e-5));
  if (epsilon >= 0 && epsilon <= 1e38) return static_cast<float>(epsilon);
  return InvalidArgument("epsilon is {}, but must be from 0 to 1e38", epsilon);
}

StatusOr<Specs> InferNorm(const Signature& call) {
  const Spec& x = call.inputs[0];
  RW_RETURN_IF_ERROR(CheckActivations("x", x));
  if (x.rank() == 0) return InvalidArgument("x needs an axis to normalize");
  RW_RETURN_IF_ERROR(CheckRowWidth(x.shape.back()));
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    const char* name = i == 1 ? "the weight" : "the bias";
    RW_RETURN_IF_ERROR(CheckActivations(name, call.inputs[i]));
    if (call.inputs[i].shape != Shape{x.shape.back()}) {
      return InvalidArgument("{} must have the shape [{}]", name, x.shape.back());
    }
  }
  RW_RETURN_IF_ERROR(ReadEpsilon(call.options).status());
  return Specs{x};
}

Status Normalize(const Call& call) {
  const int64_t width = call.inputs[0].shape().back();
  TensorRows inputs[3];
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    RW_ASSIGN_OR_RETURN(inputs[i], TensorRows::From(call.context, call.inputs[i], width));
  }
  RW_ASSIGN_OR_RETURN(const float epsilon, ReadEpsilon(call.options));
  const Norm norm = {static_cast<int>(width), inputs[1].data(), inputs[2].data(), epsilon,
                     call.op.variant == kCentered};
  return TensorRows::Produce(call.context, call.outputs[0], width, [&](const TensorRows& out) {
    return ForEachSlice(call.context, out.count(), static_cast<double>(width), 1,
                        [&](kernels::Backend& backend, int64_t first, int count) {
                          backend.Normalize(inputs[0].Slice(first, count), norm,
                                            out.Slice(first, count));
                        });
  });
}

StatusOr<Specs> InferSoftmax(const Signature& call) {
  const Spec& x = call.inputs[0];
  if (IsComplex(x.type)) return InvalidArgument("x is {}, but must be real", Name(x.type));
  RW_RETURN_IF_ERROR(call.options.GetAxis("axis", x.rank(), -1).status());
  return Specs{{ToFloating(x.type), x.shape}};
}

Status EvaluateSoftmax(const Call& call) {
  const Tensor& out = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const int axis, call.options.GetAxis("axis", out.rank(), -1));
  const Ints axes = MovedToEnd(axis, out.rank());
  const bool doubles = out.type() == Type::kF64;
  RW_ASSIGN_OR_RETURN(const Tensor x, Arrange(call.context, call.inputs[0], axes,
                                              doubles ? Type::kF64 : Type::kF32));
  const int64_t length = out.shape()[axis];
  return Produce(call.context, x.spec(), Inverse(axes), out, [&](const Tensor& y) {
    return call.context.Compute(
        Softmax{{x.data(), y.data(), y.elements() / length, length, doubles}});
  });
}

}  // namespace

void AddLayerOps(OpRows& table) {
  const std::vector<OptionDoc> epsilon = {{"epsilon", "1e-5"}};
  table.Add("layer_norm", Family::kModel, "x, weight, bias (optional)", epsilon,
            "Brings the last axis to mean 0 and variance 1, then scales it and adds `bias`.",
            InferNorm, Normalize, 0, kCentered);
  table.Add("rms_norm", Family::kModel, "x, weight", epsilon,
            "Divides the last axis by its root mean square, then scales it.", InferNorm, Normalize);
  table.Add("softmax", Family::kModel, "x", {{"axis", "-1"}},
            "Exponentials that add up to 1 along an axis.", InferSoftmax, EvaluateSoftmax);
}

}  // namespace ropewalk::tensor::ops
