// Ops that follow a tensor of indices.
#include <algorithm>

#include "kernels/ops/tensor/indexing.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

enum Update : uint8_t { kPut, kAccumulate };

Status RequireIndices(const Spec& indices) {
  if (IsInteger(indices.type)) return OkStatus();
  return InvalidArgument("the indices must be integers, not {}", Name(indices.type));
}

// The s64 offset in `shape` of each of `count` tuples of indices, which address `axes`.
StatusOr<Tensor> FindOffsets(const Context& context, const Tensor& indices, int64_t count,
                             const Shape& shape, const Ints& axes) {
  RW_ASSIGN_OR_RETURN(Tensor offsets, context.Allocate({Type::kS64, {count}}));
  OffsetsKernel kernel = {.indices = indices.data(),
                          .offsets = offsets.data<int64_t>(),
                          .width = static_cast<int>(axes.size()),
                          .type = indices.type()};
  std::ranges::copy(Pick(shape, axes), kernel.sizes);
  std::ranges::copy(Pick(StridesOf(shape), axes), kernel.strides);
  RW_ASSIGN_OR_RETURN(const Fault fault, CatchFault(context, [&](Fault* place) {
                        kernel.fault = place;
                        return context.Run(kernel, count, 3 + 3 * kernel.width);
                      }));
  if (fault.cause == 0) return offsets;
  const int64_t axis = axes[fault.cause - 1];
  return InvalidArgument("index {} is out of range for axis {}, of size {}",
                         IsSigned(indices.type())
                             ? std::to_string(fault.value)
                             : std::to_string(static_cast<uint64_t>(fault.value)),
                         axis, shape[axis]);
}

CopyKernel Gathering(const Call& call, const Tensor& offsets) {
  return {.from = call.inputs[0].data(),
          .to = call.outputs[0].data(),
          .table = offsets.data<int64_t>(),
          .size = SizeOf(call.inputs[0].type())};
}

Status LaunchGather(const Call& call, const CopyKernel& kernel) {
  const bool in_runs = kernel.walk.InnerStride(CopyKernel::kTable) == 0 &&
                       kernel.walk.sizes[kernel.walk.rank - 1] >= 16;
  return call.context.Run(kernel, call.outputs[0].elements(), in_runs ? 0.3 * kernel.size : 12);
}

// The axes that the last axis of the indices addresses.
StatusOr<Ints> AddressedAxes(const Spec& tensor, const Spec& indices, const Options& options) {
  RW_RETURN_IF_ERROR(RequireIndices(indices));
  if (indices.rank() == 0 || indices.shape.back() > tensor.rank()) {
    return InvalidArgument("the indices need a last axis of at most {}, the tensor's rank",
                           tensor.rank());
  }
  const int64_t width = indices.shape.back();
  RW_ASSIGN_OR_RETURN(Ints axes, options.GetAxes("axes", tensor.rank(), AllAxes(width)));
  if (std::ssize(axes) == width) return axes;
  return InvalidArgument("option `axes` is {}, but each tuple has {} indices", ToString(axes),
                         width);
}

std::span<const int64_t> TupleShape(const Spec& indices) {
  return std::span(indices.shape).first(indices.rank() - 1);
}

Shape GatheredShape(const Spec& tensor, const Spec& indices, const Ints& axes) {
  Shape shape = Pick(tensor.shape, AllAxes(tensor.rank(), axes));
  shape.insert(shape.begin(), indices.shape.begin(), indices.shape.end() - 1);
  return shape;
}

StatusOr<Specs> InferGather(const Signature& call) {
  RW_ASSIGN_OR_RETURN(const Ints axes, AddressedAxes(call.inputs[0], call.inputs[1], call.options));
  return One(call.inputs[0].type, GatheredShape(call.inputs[0], call.inputs[1], axes));
}

Status EvaluateGather(const Call& call) {
  const Spec& tensor = call.inputs[0].spec();
  const Tensor& indices = call.inputs[1];
  RW_ASSIGN_OR_RETURN(const Ints axes, AddressedAxes(tensor, indices.spec(), call.options));
  const int64_t count = ElementCount(TupleShape(indices.spec()));
  RW_ASSIGN_OR_RETURN(const Tensor offsets,
                      FindOffsets(call.context, indices, count, tensor.shape, axes));
  CopyKernel kernel = Gathering(call, offsets);
  int64_t block = call.outputs[0].elements() / count;
  kernel.walk.AddAxis(count, {0, block, 1});
  const Ints strides = StridesOf(tensor.shape);
  for (const int64_t axis : AllAxes(tensor.rank(), axes)) {
    block /= tensor.shape[axis];
    kernel.walk.AddAxis(tensor.shape[axis], {strides[axis], block, 0});
  }
  return LaunchGather(call, kernel);
}

enum Taking : uint8_t { kWholeSlices, kAlongAxis };

StatusOr<Specs> InferTake(const Signature& call) {
  Shape shape = call.inputs[0].shape;
  const Spec& indices = call.inputs[1];
  RW_RETURN_IF_ERROR(RequireIndices(indices));
  RW_ASSIGN_OR_RETURN(const int axis, call.options.GetAxis("axis", shape.size(), 0));
  if (call.op.variant == kWholeSlices) {
    shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  } else {
    if (axis < indices.rank()) shape[axis] = indices.shape[axis];
    if (shape != indices.shape) return InvalidArgument("the shapes differ outside axis {}", axis);
  }
  return One(call.inputs[0].type, std::move(shape));
}

Status EvaluateTake(const Call& call) {
  const Shape& shape = call.inputs[0].shape();
  const Tensor& indices = call.inputs[1];
  RW_ASSIGN_OR_RETURN(const int axis, call.options.GetAxis("axis", shape.size(), 0));
  RW_ASSIGN_OR_RETURN(const Tensor offsets,
                      FindOffsets(call.context, indices, indices.elements(), shape, {axis}));
  const auto [outer, length, inner] = AroundAxis(shape, axis);
  const bool along = call.op.variant == kAlongAxis;
  const int64_t taken = along ? indices.shape()[axis] : indices.elements();
  CopyKernel kernel = Gathering(call, offsets);
  kernel.walk.AddAxis(outer, {length * inner, taken * inner, along ? taken * inner : 0});
  kernel.walk.AddAxis(taken, {0, inner, along ? inner : 1});
  kernel.walk.AddAxis(inner, {1, 1, along ? 1 : 0});
  return LaunchGather(call, kernel);
}

StatusOr<Specs> InferIndexed(const Signature& call) {
  const Spec& tensor = call.inputs[0];
  const Spec& indices = call.inputs[1];
  const Spec& updates = call.inputs[2];
  RW_ASSIGN_OR_RETURN(const Ints axes, AddressedAxes(tensor, indices, call.options));
  const Shape whole = GatheredShape(tensor, indices, axes);
  bool fits = updates.shape.size() == whole.size();
  for (int axis = 0; fits && axis < updates.rank(); ++axis) {
    fits = axis < indices.rank() - 1 ? updates.shape[axis] == whole[axis]
                                     : updates.shape[axis] <= whole[axis];
  }
  if (!fits) {
    return InvalidArgument("the updates must have shape {}, or be smaller along the tensor's axes",
                           ToString(whole));
  }
  return One(Promote(tensor.type, updates.type), tensor.shape);
}

Status EvaluateIndexed(const Call& call) {
  const Tensor& indices = call.inputs[1];
  const Tensor& updates = call.inputs[2];
  const Tensor& output = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const Ints axes, AddressedAxes(output.spec(), indices.spec(), call.options));
  RW_ASSIGN_OR_RETURN(const Tensor offsets,
                      FindOffsets(call.context, indices, ElementCount(TupleShape(indices.spec())),
                                  output.shape(), axes));
  RW_RETURN_IF_ERROR(ConvertInto(call.context, call.inputs[0], output));
  return Scatter(call.context, offsets, updates,
                 std::span(updates.shape()).subspan(indices.rank() - 1),
                 Pick(StridesOf(output.shape()), AllAxes(output.rank(), axes)),
                 call.op.variant == kAccumulate, output);
}

}  // namespace

Status Scatter(const Context& context, const Tensor& offsets, const Tensor& updates,
               std::span<const int64_t> block_shape, std::span<const int64_t> block_strides,
               bool add, const Tensor& target) {
  const int64_t items = updates.elements();
  if (items == 0) return OkStatus();
  RW_ASSIGN_OR_RETURN(const Tensor converted, Convert(context, updates, target.type()));
  ScatterKernel kernel = {.offsets = offsets.data<int64_t>(),
                          .updates = converted.data(),
                          .target = target.data(),
                          .count = offsets.elements(),
                          .type = target.type(),
                          .add = add};
  for (size_t axis = 0; axis < block_shape.size(); ++axis) {
    kernel.block.AddAxis(block_shape[axis], {block_strides[axis]});
  }
  Tensor order;
  if (context.device().is_gpu()) {
    RW_ASSIGN_OR_RETURN(order,
                        SortRows(context, offsets, AroundAxis(Shape{kernel.count}, 0), false));
    kernel.order = order.data<SortEntry>();
  }
  return context.Run(kernel, items, 18);
}

void AddIndexOps(OpRows& table) {
  constexpr Family kFamily = Family::kIndex;
  const std::vector<OptionDoc> axes = {{"axes", "the first ones"}};
  table.Add("gather", kFamily, "tensor, indices", axes,
            "The slice at each tuple of indices. The tuples lie along the last axis, and "
            "address `axes`.",
            InferGather, EvaluateGather);
  table.Add("take", kFamily, "tensor, indices", {{"axis", "0"}},
            "The slice at each index. The indices' axes take the place of `axis`.", InferTake,
            EvaluateTake, 0, kWholeSlices);
  table.Add("take_along_axis", kFamily, "tensor, indices", {{"axis", "0"}},
            "The element at each index along the axis. The other axes have equal sizes.", InferTake,
            EvaluateTake, 0, kAlongAxis);
  table.Add("indexed_add", kFamily, "tensor, indices, updates", axes,
            "Adds each update, in order, where `gather` would read it.", InferIndexed,
            EvaluateIndexed, 0, kAccumulate);
  table.Add("indexed_put", kFamily, "tensor, indices, updates", axes,
            "Puts each update where `gather` would read it. The last one to a place wins.",
            InferIndexed, EvaluateIndexed, 0, kPut);
}

}  // namespace ropewalk::tensor::ops
