#include "runtime/tensor/movement.h"

#include <algorithm>

#include "kernels/ops/tensor/copy.h"
#include "runtime/tensor/code_builder.h"
#include "runtime/tensor/launch.h"

namespace ropewalk::tensor {

Status CopyStrided(const Context& context, std::span<const int64_t> shape, const Strided& from,
                   const Strided& to) {
  const int64_t count = ElementCount(shape);
  if (count == 0) return OkStatus();
  const Type type = to.tensor.type();
  if (from.tensor.type() != type) {
    CodeBuilder builder;
    const Operand input[] = {{&from.tensor, from.strides, from.offset}};
    return RunCode(context,
                   builder.Finish(builder.Convert(builder.Input(from.tensor.type()), type)), shape,
                   input, {&to.tensor, to.strides, to.offset});
  }
  CopyKernel kernel = {.from = from.tensor.data() + from.offset * SizeOf(type),
                       .to = to.tensor.data() + to.offset * SizeOf(type),
                       .size = SizeOf(type)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    kernel.walk.AddAxis(shape[axis], {from.strides[axis], to.strides[axis], 0});
  }
  const bool in_runs = kernel.walk.sizes[kernel.walk.rank - 1] >= 16 &&
                       std::abs(kernel.walk.InnerStride(CopyKernel::kFrom)) <= 1 &&
                       kernel.walk.InnerStride(CopyKernel::kTo) == 1;
  return context.Run(kernel, count, in_runs ? 0.24 * kernel.size : 3);
}

Status PermuteInto(const Context& context, const Tensor& tensor, std::span<const int64_t> axes,
                   const Tensor& to) {
  const Shape shape = Pick(tensor.shape(), axes);
  return CopyStrided(context, shape, {tensor, Pick(StridesOf(tensor.shape()), axes)},
                     {to, StridesOf(shape)});
}

StatusOr<Tensor> Permute(const Context& context, const Tensor& tensor,
                         std::span<const int64_t> axes) {
  if (std::ranges::is_sorted(axes)) return tensor;
  Ints long_axes;
  for (const int64_t axis : axes) {
    if (tensor.shape()[axis] > 1) long_axes.push_back(axis);
  }
  if (std::ranges::is_sorted(long_axes)) return tensor.Reshaped(Pick(tensor.shape(), axes));
  RW_ASSIGN_OR_RETURN(Tensor result, context.Allocate({tensor.type(), Pick(tensor.shape(), axes)}));
  RW_RETURN_IF_ERROR(PermuteInto(context, tensor, axes, result));
  return result;
}

Status ConvertInto(const Context& context, const Tensor& from, const Tensor& to) {
  return CopyStrided(context, to.shape(), {from, Broadcasted(from, to.rank()).strides},
                     {to, StridesOf(to.shape())});
}

StatusOr<Tensor> Convert(const Context& context, const Tensor& tensor, Type type) {
  if (tensor.type() == type) return tensor;
  RW_ASSIGN_OR_RETURN(Tensor result, context.Allocate({type, tensor.shape()}));
  RW_RETURN_IF_ERROR(ConvertInto(context, tensor, result));
  return result;
}

Status Fill(const Context& context, double value, const Tensor& to) {
  // Converting once is quicker than converting for each element.
  if (constexpr int64_t kFew = 64; to.elements() > kFew) {
    const Tensor first = to.View({to.type(), {}});
    RW_RETURN_IF_ERROR(Fill(context, value, first));
    return CopyStrided(context, Shape{to.elements() - 1}, {first, {0}}, {to, {1}, 1});
  }
  CodeBuilder builder;
  const Term term = builder.Convert(builder.Constant(Type::kF64, value), to.type());
  return RunCode(context, builder.Finish(term), {}, to);
}

bool Moves(std::span<const int64_t> shape, std::span<const int64_t> axes) {
  int64_t last = -1;
  for (const int64_t axis : axes) {
    if (shape[axis] == 1) continue;
    if (axis < last) return true;
    last = axis;
  }
  return false;
}

StatusOr<Tensor> Arrange(const Context& context, const Tensor& tensor,
                         std::span<const int64_t> axes, Type type) {
  RW_ASSIGN_OR_RETURN(const Tensor permuted, Permute(context, tensor, axes));
  return Convert(context, permuted, type);
}

Status Produce(const Context& context, const Spec& working, std::span<const int64_t> axes,
               const Tensor& out, absl::FunctionRef<Status(const Tensor&)> fill) {
  const bool moves = Moves(working.shape, axes);
  if (!moves && working.type == out.type()) return fill(out.View(working));
  RW_ASSIGN_OR_RETURN(Tensor result, context.Allocate(working));
  RW_RETURN_IF_ERROR(fill(result));
  if (!moves) return ConvertInto(context, result.Reshaped(out.shape()), out);
  RW_ASSIGN_OR_RETURN(result, Convert(context, result, out.type()));
  return PermuteInto(context, result, axes, out);
}

Ints MovedToEnd(int axis, int rank) {
  Ints axes = AllAxes(rank, Ints{axis});
  axes.push_back(axis);
  return axes;
}

Ints Inverse(std::span<const int64_t> axes) {
  Ints inverse(axes.size());
  for (int64_t i = 0; i < std::ssize(axes); ++i) inverse[axes[i]] = i;
  return inverse;
}

}  // namespace ropewalk::tensor
