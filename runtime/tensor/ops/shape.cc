#include <algorithm>

#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

StatusOr<Specs> InferReshape(const Signature& call) {
  const Spec& input = call.inputs[0];
  // The first "auto" is read as 1, and any other is refused with the rest of the option.
  Options options = call.options;
  int automatic = -1;
  if (const Value* value = options.Find("shape"); value != nullptr && value->As<Value::List>()) {
    Value::List sizes = *value->As<Value::List>();
    const auto found = std::ranges::find_if(sizes, [](const Value& size) {
      return size.As<std::string>() != nullptr && *size.As<std::string>() == "auto";
    });
    if (found != sizes.end()) {
      automatic = found - sizes.begin();
      *found = 1;
      options.Set("shape", std::move(sizes));
    }
  }
  const StatusOr<Ints> shape = options.GetInts("shape");
  if (!shape.ok())
    return WithContext(call.options.GetInts("shape").status(), "one size may be \"auto\"");
  Spec output = {input.type, *shape};
  RW_RETURN_IF_ERROR(Validate(output));
  const int64_t known = output.elements();
  if (automatic >= 0 && known > 0) output.shape[automatic] = input.elements() / known;
  if (output.elements() != input.elements() || (automatic >= 0 && known == 0)) {
    return InvalidArgument("{} elements do not fit shape {}", input.elements(),
                           ToString(*call.options.Find("shape")));
  }
  return Specs{output};
}

StatusOr<Specs> InferSqueeze(const Signature& call) {
  const Spec& input = call.inputs[0];
  Ints ones;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (input.shape[axis] == 1) ones.push_back(axis);
  }
  RW_ASSIGN_OR_RETURN(const Ints axes, call.options.GetAxes("axes", input.rank(), ones));
  for (const int64_t axis : axes) {
    if (input.shape[axis] != 1) {
      return InvalidArgument("axis {} has size {}, not 1", axis, input.shape[axis]);
    }
  }
  return One(input.type, Pick(input.shape, AllAxes(input.rank(), axes)));
}

StatusOr<Specs> InferBitcast(const Signature& call) {
  const Spec& input = call.inputs[0];
  RW_ASSIGN_OR_RETURN(const Type type, call.options.GetType("type"));
  if (SizeOf(type) != SizeOf(input.type) || IsComplex(type) || IsComplex(input.type)) {
    return InvalidArgument("{} and {} must be real types of one width", Name(input.type),
                           Name(type));
  }
  return One(type, input.shape);
}

// One axis of the output for each of the input's.
StatusOr<Ints> GetAxisForEach(const Options& options, int count, int rank, Ints fallback) {
  RW_ASSIGN_OR_RETURN(Ints axes, options.GetAxes("axes", rank, std::move(fallback)));
  if (std::ssize(axes) == count) return axes;
  return InvalidArgument("option `axes` must name {} axes, but is {}", count, ToString(axes));
}

StatusOr<Ints> GetPermutation(const Options& options, int rank) {
  Ints reversed = AllAxes(rank);
  std::ranges::reverse(reversed);
  return GetAxisForEach(options, rank, rank, reversed);
}

StatusOr<Specs> InferTranspose(const Signature& call) {
  const Spec& input = call.inputs[0];
  RW_ASSIGN_OR_RETURN(const Ints axes, GetPermutation(call.options, input.rank()));
  return One(input.type, Pick(input.shape, axes));
}

Status EvaluateTranspose(const Call& call) {
  RW_ASSIGN_OR_RETURN(const Ints axes, GetPermutation(call.options, call.inputs[0].rank()));
  return PermuteInto(call.context, call.inputs[0], axes, call.outputs[0]);
}

// The input's shape with the rank of `shape`.
StatusOr<Shape> Aligned(const Shape& input, const Shape& shape, const Options& options) {
  const auto refuse = [&] {
    return InvalidArgument("it does not broadcast to shape {}", ToString(shape));
  };
  if (input.size() > shape.size()) return refuse();
  Ints last = AllAxes(input.size());
  for (int64_t& axis : last) axis += shape.size() - input.size();
  RW_ASSIGN_OR_RETURN(const Ints axes, GetAxisForEach(options, input.size(), shape.size(), last));
  if (!std::ranges::is_sorted(axes)) {
    return InvalidArgument("option `axes` must ascend, but is {}", ToString(axes));
  }
  Shape aligned(shape.size(), 1);
  for (size_t i = 0; i < input.size(); ++i) {
    if (input[i] != 1 && input[i] != shape[axes[i]]) return refuse();
    aligned[axes[i]] = input[i];
  }
  return aligned;
}

StatusOr<Specs> InferBroadcast(const Signature& call) {
  RW_ASSIGN_OR_RETURN(Shape shape, call.options.GetInts("shape"));
  RW_RETURN_IF_ERROR(Validate({call.inputs[0].type, shape}));
  RW_RETURN_IF_ERROR(Aligned(call.inputs[0].shape, shape, call.options).status());
  return One(call.inputs[0].type, std::move(shape));
}

Status EvaluateBroadcast(const Call& call) {
  const Tensor& input = call.inputs[0];
  RW_ASSIGN_OR_RETURN(Shape aligned, Aligned(input.shape(), call.outputs[0].shape(), call.options));
  return ConvertInto(call.context, input.Reshaped(std::move(aligned)), call.outputs[0]);
}

StatusOr<Specs> InferReverse(const Signature& call) {
  const int rank = call.inputs[0].rank();
  RW_RETURN_IF_ERROR(call.options.GetAxes("axes", rank, AllAxes(rank)).status());
  return Specs{call.inputs[0]};
}

Status EvaluateReverse(const Call& call) {
  const Tensor& input = call.inputs[0];
  RW_ASSIGN_OR_RETURN(const Ints axes,
                      call.options.GetAxes("axes", input.rank(), AllAxes(input.rank())));
  Strided from = {input, StridesOf(input.shape())};
  for (const int64_t axis : axes) {
    from.offset += (input.shape()[axis] - 1) * from.strides[axis];
    from.strides[axis] *= -1;
  }
  return CopyStrided(call.context, input.shape(), from,
                     {call.outputs[0], StridesOf(input.shape())});
}

StatusOr<Specs> InferConcatenate(const Signature& call) {
  Spec output = call.inputs[0];
  RW_ASSIGN_OR_RETURN(const int axis, call.options.GetAxis("axis", output.rank(), 0));
  const Ints others = AllAxes(output.rank(), Ints{axis});
  for (const Spec& input : call.inputs.subspan(1)) {
    if (input.rank() != output.rank() || Pick(input.shape, others) != Pick(output.shape, others)) {
      return InvalidArgument("shapes {} and {} differ outside axis {}",
                             ToString(call.inputs[0].shape), ToString(input.shape), axis);
    }
    output.type = Promote(output.type, input.type);
    output.shape[axis] += input.shape[axis];
    RW_RETURN_IF_ERROR(Validate(output));
  }
  return Specs{output};
}

Status EvaluateConcatenate(const Call& call) {
  const Tensor& output = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const int axis, call.options.GetAxis("axis", output.rank(), 0));
  Strided to = {output, StridesOf(output.shape())};
  for (const Tensor& input : call.inputs) {
    RW_RETURN_IF_ERROR(call.context.Check());
    RW_RETURN_IF_ERROR(
        CopyStrided(call.context, input.shape(), {input, StridesOf(input.shape())}, to));
    to.offset += input.shape()[axis] * to.strides[axis];
  }
  return OkStatus();
}

}  // namespace

void AddShapeOps(OpRows& table) {
  constexpr Family kFamily = Family::kShape;
  table.Add("bitcast", kFamily, "tensor", {{"type"}},
            "The same bits as another real type of the same width.", InferBitcast, CopyBytes,
            kView);
  table.Add("reshape", kFamily, "tensor", {{"shape"}},
            "The same elements in another shape, of which one size may be `auto`.", InferReshape,
            CopyBytes, kView);
  table.Add("squeeze", kFamily, "tensor", {{"axes", "all of size 1"}}, "Drops axes of size 1.",
            InferSqueeze, CopyBytes, kView);
  table.Add("transpose", kFamily, "tensor", {{"axes", "reversed"}},
            "Axis `i` of the result is axis `axes[i]` of the tensor.", InferTranspose,
            EvaluateTranspose);
  table.Add("broadcast", kFamily, "tensor", {{"shape"}, {"axes", "the last ones"}},
            "Repeats the tensor to fill the shape. `axes` says where each of its axes goes.",
            InferBroadcast, EvaluateBroadcast);
  table.Add("reverse", kFamily, "tensor", {{"axes", "all"}}, "Reverses the order along the axes.",
            InferReverse, EvaluateReverse);
  table.Add("concatenate", kFamily, "tensors", {{"axis", "0"}},
            "Joins tensors along the axis, in their promoted type.", InferConcatenate,
            EvaluateConcatenate);
}

}  // namespace ropewalk::tensor::ops
