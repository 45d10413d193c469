// fft and ifft.
#include <algorithm>
#include <bit>

#include "kernels/ops/tensor/range_kernels.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

constexpr int kInverse = 1;

StatusOr<Specs> InferFft(const Signature& call) {
  Spec out = {ToComplex(call.inputs[0].type), call.inputs[0].shape};
  RW_ASSIGN_OR_RETURN(const int axis, call.options.GetAxis("axis", out.rank(), -1));
  int64_t& length = out.shape[axis];
  if (const Value* given = call.options.Find("length")) {
    if (given->As<std::string>() != nullptr) {
      RW_RETURN_IF_ERROR(call.options.GetChoice("length", {"power_of_two"}).status());
      length = static_cast<int64_t>(std::bit_ceil<uint64_t>(length));
    } else {
      RW_ASSIGN_OR_RETURN(length, GetIntWithin(call.options, "length", 1, 1, kMaxFftLength));
    }
  }
  if (length > kMaxFftLength) {
    return InvalidArgument("the length is {}, but may be at most {}", length, kMaxFftLength);
  }
  return Specs{out};
}

// Cuts the last axis to `length`, or fills it out with zeros.
StatusOr<Tensor> Resized(const Context& context, const Tensor& x, int64_t length) {
  const int64_t given = x.shape().back();
  if (given == length) return x;
  const int64_t runs = x.elements() / given;
  RW_ASSIGN_OR_RETURN(Tensor resized, context.Allocate({x.type(), {runs, length}}));
  if (length > given) RW_RETURN_IF_ERROR(Fill(context, 0, resized));
  RW_RETURN_IF_ERROR(CopyStrided(context, Ints{runs, std::min(given, length)}, {x, {given, 1}},
                                 {resized, {length, 1}}));
  return resized;
}

Status EvaluateFft(const Call& call) {
  const Tensor& out = call.outputs[0];
  if (call.inputs[0].elements() == 0) return Fill(call.context, 0, out);
  RW_ASSIGN_OR_RETURN(const int axis, call.options.GetAxis("axis", out.rank(), -1));
  const Ints axes = MovedToEnd(axis, out.rank());
  const int64_t length = out.shape()[axis];
  RW_ASSIGN_OR_RETURN(Tensor x, Arrange(call.context, call.inputs[0], axes, out.type()));
  RW_ASSIGN_OR_RETURN(x, Resized(call.context, x, length));
  const bool inverse = call.op.variant == kInverse;
  const bool doubles = out.type() == Type::kC128;
  return Produce(call.context, {out.type(), Pick(out.shape(), axes)}, Inverse(axes), out,
                 [&](const Tensor& y) {
                   RW_RETURN_IF_ERROR(call.context.Compute(
                       Fft{{x.data(), y.data(), y.elements() / length, length, doubles}, inverse}));
                   return call.context.Run(
                       DivideValues{y.data(), static_cast<double>(length), doubles},
                       inverse ? 2 * y.elements() : 0, 3);
                 });
}

}  // namespace

void AddFftOps(OpRows& table) {
  const std::vector<OptionDoc> options = {{"axis", "-1"}, {"length", "the axis's size"}};
  table.Add("fft", Family::kLinearAlgebra, "tensor", options,
            "The discrete Fourier transform along an axis, which is first cut or filled "
            "with zeros to `length`: a number, or `power_of_two`.",
            InferFft, EvaluateFft);
  table.Add("ifft", Family::kLinearAlgebra, "tensor", options,
            "The inverse of `fft`, with the same options.", InferFft, EvaluateFft, 0, kInverse);
}

}  // namespace ropewalk::tensor::ops
