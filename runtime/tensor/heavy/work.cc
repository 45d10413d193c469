#include "runtime/tensor/heavy/work.h"

#include <cstdlib>

#include "kernels/tensor/gpu.h"
#include "kernels/tensor/heavy/cpu/cpu_kernels.h"
#include "kernels/tensor/heavy/gpu_kernels.h"
#include "runtime/tensor/heavy/heavy_ops.h"

namespace ropewalk::tensor {

void AddHeavyOps(std::vector<Op>& table) {
  for (const auto add : {AddProductOps, AddConvOp, AddLinearAlgebraOps, AddFftOps, AddLayerOps,
                         AddRopeOps, AddAttentionOp, AddQuantizedOps, AddRescaleOp}) {
    add(table);
  }
}

StatusOr<Work> Work::On(const Context& context) {
  if (Gpu* gpu = context.device().gpu()) return Work(context, gpu->heavy());
  static const char* const target = std::getenv("ROPEWALK_SIMD_TARGET");
  RW_ASSIGN_OR_RETURN(heavy::Kernels* const kernels,
                      heavy::CpuKernels(context.threads(), target != nullptr ? target : ""));
  return Work(context, *kernels);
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

StatusOr<int64_t> GetIntWithin(const Options& options, std::string_view name, int64_t fallback,
                               int64_t lowest, int64_t highest) {
  RW_ASSIGN_OR_RETURN(const int64_t value, options.GetInt(name, fallback));
  if (value >= lowest && value <= highest) return value;
  if (lowest == highest)
    return InvalidArgument("{} is {}, but must be {} here", name, value, lowest);
  return InvalidArgument("{} is {}, but must be from {} to {}", name, value, lowest, highest);
}

}  // namespace ropewalk::tensor
