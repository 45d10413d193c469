#include "runtime/tensor/ops/rows.h"

#include <algorithm>

namespace ropewalk::tensor::ops {
namespace {

constexpr double kSliceCost = 8 << 20;
constexpr int64_t kMostRows = 512;
constexpr int64_t kMostValues = 8 << 20;

bool IsLaidOutAsRows(const Tensor& tensor, int64_t width) {
  return tensor.type() == Type::kF32 && width % 32 == 0 &&
         reinterpret_cast<uintptr_t>(tensor.data()) % 64 == 0;
}

}  // namespace

Status CheckActivations(std::string_view name, const Spec& spec) {
  if (spec.packed) return InvalidArgument("{} is a model's weight; dequantize it first", name);
  if (IsFloat(spec.type) && spec.type != Type::kF64) return OkStatus();
  return InvalidArgument("{} is {}, but must be f16, bf16 or f32", name, Name(spec.type));
}

Status CheckRowWidth(int64_t width) {
  if (width <= kMaxRowWidth) return OkStatus();
  return InvalidArgument("a row has {} values, but may have at most {}", width, kMaxRowWidth);
}

StatusOr<TensorRows> TensorRows::From(const Context& context, const Tensor& tensor, int64_t width) {
  const int64_t count = tensor.elements() / width;
  RW_ASSIGN_OR_RETURN(const Tensor floats, Convert(context, tensor, Type::kF32));
  if (IsLaidOutAsRows(floats, width)) return TensorRows(floats, count, width);
  const int64_t stride = Rows::Stride(static_cast<int>(width));
  RW_ASSIGN_OR_RETURN(const Tensor padded, context.Allocate({Type::kF32, {count, stride}}));
  RW_RETURN_IF_ERROR(Fill(context, 0, padded));
  RW_RETURN_IF_ERROR(
      CopyStrided(context, Ints{count, width}, {floats, {width, 1}}, {padded, {stride, 1}}));
  return TensorRows(padded, count, width);
}

Status TensorRows::Produce(const Context& context, const Tensor& out, int64_t width,
                           absl::FunctionRef<Status(const TensorRows&)> fill) {
  const int64_t count = out.elements() / width;
  return tensor::Produce(
      context, {Type::kF32, out.shape()}, {}, out, [&](const Tensor& floats) -> Status {
        if (IsLaidOutAsRows(floats, width)) return fill(TensorRows(floats, count, width));
        const int64_t stride = Rows::Stride(static_cast<int>(width));
        RW_ASSIGN_OR_RETURN(const Tensor padded, context.Allocate({Type::kF32, {count, stride}}));
        RW_RETURN_IF_ERROR(fill(TensorRows(padded, count, width)));
        return CopyStrided(context, Ints{count, width}, {padded, {stride, 1}},
                           {floats, {width, 1}});
      });
}

Status ForEachSlice(const Context& context, int64_t rows, double row_cost, int64_t columns,
                    absl::FunctionRef<void(kernels::Backend&, int64_t, int)> body) {
  int64_t most = std::min(kMostRows, kMostValues / columns);
  if (!context.device().is_gpu()) {
    const double affordable = kSliceCost * context.slices().threads() / std::max(row_cost, 1.0);
    most = std::min(most, RoundUp<int64_t>(static_cast<int64_t>(affordable) + 1, 8));
  }
  for (int64_t first = 0; first < rows; first += most) {
    RW_RETURN_IF_ERROR(context.Check());
    const auto count = static_cast<int>(std::min(most, rows - first));
    RW_RETURN_IF_ERROR(context.device().WithBackend(
        count, static_cast<int>(columns),
        [&](kernels::Backend& backend) { body(backend, first, count); }));
  }
  return OkStatus();
}

}  // namespace ropewalk::tensor::ops
