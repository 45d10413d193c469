// Ops that copy a regular block out of a tensor, or into one.
#include <algorithm>

#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

StatusOr<Ints> GetForEachAxis(const Options& options, std::string_view name, size_t rank) {
  RW_ASSIGN_OR_RETURN(Ints values, options.GetInts(name));
  if (values.size() == rank) return values;
  return InvalidArgument("option `{}` must have {} values, but is {}", name, rank,
                         ToString(values));
}

// Where a block starts, in elements. It is moved to lie within the shape.
StatusOr<int64_t> BlockOffset(const Shape& shape, const Shape& block, const Options& options) {
  RW_ASSIGN_OR_RETURN(const Ints starts, GetForEachAxis(options, "start_indices", shape.size()));
  const auto fits = [](int64_t length, int64_t size) { return length >= 0 && length <= size; };
  if (!std::ranges::equal(block, shape, fits)) {
    return InvalidArgument("a slice of {} does not fit in {}", ToString(block), ToString(shape));
  }
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offset = offset * shape[axis] + std::clamp<int64_t>(starts[axis], 0, shape[axis] - block[axis]);
  }
  return offset;
}

struct SlicePlan {
  Shape shape;
  Ints strides;
  int64_t offset = 0;
};

StatusOr<SlicePlan> PlanSlice(const Shape& shape, const Options& options) {
  SlicePlan plan = {.strides = StridesOf(shape)};
  RW_ASSIGN_OR_RETURN(plan.shape, GetForEachAxis(options, "lengths", shape.size()));
  RW_ASSIGN_OR_RETURN(plan.offset, BlockOffset(shape, plan.shape, options));
  RW_ASSIGN_OR_RETURN(const Ints steps, options.GetSteps("strides", shape.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    plan.shape[axis] = DivideUp(plan.shape[axis], steps[axis]);
    plan.strides[axis] *= std::min(steps[axis], shape[axis]);
  }
  return plan;
}

StatusOr<Specs> InferSlice(const Signature& call) {
  RW_ASSIGN_OR_RETURN(const SlicePlan plan, PlanSlice(call.inputs[0].shape, call.options));
  return One(call.inputs[0].type, plan.shape);
}

Status EvaluateSlice(const Call& call) {
  RW_ASSIGN_OR_RETURN(const SlicePlan plan, PlanSlice(call.inputs[0].shape(), call.options));
  return CopyStrided(call.context, plan.shape, {call.inputs[0], plan.strides, plan.offset},
                     {call.outputs[0], StridesOf(plan.shape)});
}

StatusOr<Specs> InferPutSlice(const Signature& call) {
  const Spec& tensor = call.inputs[0];
  const Spec& slice = call.inputs[1];
  RW_RETURN_IF_ERROR(BlockOffset(tensor.shape, slice.shape, call.options).status());
  return One(Promote(tensor.type, slice.type), tensor.shape);
}

Status EvaluatePutSlice(const Call& call) {
  const Tensor& slice = call.inputs[1];
  const Tensor& output = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const int64_t offset,
                      BlockOffset(output.shape(), slice.shape(), call.options));
  RW_RETURN_IF_ERROR(ConvertInto(call.context, call.inputs[0], output));
  return CopyStrided(call.context, slice.shape(), {slice, StridesOf(slice.shape())},
                     {output, StridesOf(output.shape()), offset});
}

StatusOr<Specs> InferPad(const Signature& call) {
  const Spec& tensor = call.inputs[0];
  RW_RETURN_IF_ERROR(RequireScalar(call.inputs[1], "the value"));
  RW_ASSIGN_OR_RETURN(const Ints config,
                      call.options.GetIntRows("padding_config", tensor.rank(), 3));
  RW_ASSIGN_OR_RETURN(Shape shape, PaddedShape(tensor.shape, config));
  return One(Promote(tensor.type, call.inputs[1].type), std::move(shape));
}

Status EvaluatePad(const Call& call) {
  const Tensor& output = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const Ints config,
                      call.options.GetIntRows("padding_config", output.rank(), 3));
  RW_RETURN_IF_ERROR(ConvertInto(call.context, call.inputs[1], output));
  return PlaceInPadding(call.context, call.inputs[0], config, output);
}

}  // namespace

StatusOr<Shape> PaddedShape(const Shape& shape, std::span<const int64_t> config) {
  Shape padded;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::span<const int64_t> amounts = config.subspan(3 * axis, 3);
    const __int128 gaps = std::max<int64_t>(shape[axis] - 1, 0);
    const __int128 size = gaps * amounts[2] + shape[axis] + amounts[0] + amounts[1];
    const auto is_huge = [](int64_t amount) { return amount < -kMaxBytes || amount > kMaxBytes; };
    const char* fault = amounts[2] < 0 ? "has a negative interior"
                        : size < 0     ? "leaves a negative size"
                        : size > kMaxBytes || std::ranges::any_of(amounts, is_huge)
                            ? "overflows 2^56"
                            : nullptr;
    if (fault != nullptr) {
      return InvalidArgument("padding {} of axis {} {}", ToString(amounts), axis, fault);
    }
    padded.push_back(static_cast<int64_t>(size));
  }
  return padded;
}

Status PlaceInPadding(const Context& context, const Tensor& tensor, std::span<const int64_t> config,
                      const Tensor& padded) {
  Shape kept;
  Strided from = {tensor, StridesOf(tensor.shape())};
  Strided to = {padded, StridesOf(padded.shape())};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    // Element i goes to low + i * step, if that is inside.
    const int64_t low = config[3 * axis];
    const int64_t step = config[3 * axis + 2] + 1;
    const int64_t size = padded.shape()[axis];
    const int64_t first = DivideUp(std::max<int64_t>(-low, 0), step);
    const int64_t end =
        std::min(tensor.shape()[axis], DivideUp(std::max<int64_t>(size - low, 0), step));
    if (end <= first) return OkStatus();
    kept.push_back(end - first);
    from.offset += first * from.strides[axis];
    to.offset += (low + first * step) * to.strides[axis];
    to.strides[axis] *= std::min(step, size);
  }
  return CopyStrided(context, kept, from, to);
}

void AddSliceOps(OpRows& table) {
  table.Add("slice", Family::kIndex, "tensor", {{"start_indices"}, {"lengths"}, {"strides", "1"}},
            "A block of `lengths`, before striding. Its start is clamped so that it fits.",
            InferSlice, EvaluateSlice);
  table.Add("put_slice", Family::kIndex, "tensor, slice", {{"start_indices"}},
            "The tensor with a block replaced. Its start is clamped so that it fits.",
            InferPutSlice, EvaluatePutSlice);
  table.Add("pad", Family::kShape, "tensor, value", {{"padding_config"}},
            "Adds `[low, high, interior]` copies of a scalar to each axis. A negative `low` or "
            "`high` removes elements.",
            InferPad, EvaluatePad);
}

}  // namespace ropewalk::tensor::ops
