#include <algorithm>

#include "kernels/ops/tensor/copy.h"
#include "kernels/ops/tensor/sort.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {
namespace {

// The CPU sorts runs by their bytes, which pays from a certain length.
constexpr int64_t kLeastLongRun = 96;
constexpr int64_t kLongRun = 1 << 17;

enum Result : uint8_t { kValues, kPlaces };

StatusOr<AroundAxis> OrderedAxis(const Shape& shape, const Options& options) {
  if (shape.empty() && !options.Has("axis")) return AroundAxis(Shape{1}, 0);
  RW_ASSIGN_OR_RETURN(const int axis, options.GetAxis("axis", shape.size(), 0));
  return AroundAxis(shape, axis);
}

StatusOr<int> GetDescending(const Options& options) {
  return options.GetChoice("direction", {"asc", "desc"});
}

StatusOr<Specs> InferSort(const Signature& call) {
  Spec output = call.inputs[0];
  RW_RETURN_IF_ERROR(RequireOrdered(output.type));
  RW_RETURN_IF_ERROR(GetDescending(call.options).status());
  RW_RETURN_IF_ERROR(call.options.GetBool("stable", true).status());
  RW_ASSIGN_OR_RETURN(const AroundAxis rows, OrderedAxis(output.shape, call.options));
  if (call.op.variant == kPlaces) {
    RW_ASSIGN_OR_RETURN(output.type, GetIndexType(call.options, rows.length));
  }
  return Specs{output};
}

Status EvaluateSort(const Call& call) {
  const Tensor& input = call.inputs[0];
  const Tensor& output = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const AroundAxis rows, OrderedAxis(input.shape(), call.options));
  RW_ASSIGN_OR_RETURN(const Tensor entries,
                      SortRows(call.context, input, rows, *GetDescending(call.options) != 0));
  const auto [outer, length, inner] = rows;
  // Every second word of the entries is a place.
  if (call.op.variant == kPlaces) {
    return CopyStrided(call.context, Shape{outer, length, inner},
                       {entries, {2 * inner * length, 2, 2 * length}, 1},
                       {output, {length * inner, inner, 1}});
  }
  CopyKernel kernel = {.from = input.data(),
                       .to = output.data(),
                       .table = entries.data<int64_t>() + 1,
                       .table_scale = inner,
                       .size = SizeOf(input.type())};
  kernel.walk.AddAxis(outer, {length * inner, length * inner, 2 * inner * length});
  kernel.walk.AddAxis(length, {0, inner, 2});
  kernel.walk.AddAxis(inner, {1, 1, 2 * length});
  return call.context.Run(kernel, output.elements(), 12);
}

}  // namespace

StatusOr<Tensor> SortRows(const Context& context, const Tensor& values, const AroundAxis& rows,
                          bool descending) {
  constexpr int64_t kShortRun = SortRunsKernel::kShortRun;
  const bool on_gpu = context.device().is_gpu();
  const int64_t first_run = on_gpu || rows.length < kLeastLongRun ? kShortRun : kLongRun;
  const int64_t count = rows.outer * rows.inner;
  const Spec spec = {Type::kS64, {count, rows.length, 2}};
  RW_ASSIGN_OR_RETURN(Tensor sorted, context.Allocate(spec));
  RW_ASSIGN_OR_RETURN(Tensor spare, rows.length > kShortRun ? context.Allocate(spec) : Tensor());
  const SortRunsKernel first = {values.data(),
                                sorted.data<SortEntry>(),
                                spare.data<SortEntry>(),
                                rows.length,
                                rows.inner,
                                first_run,
                                values.type(),
                                descending};
  RW_RETURN_IF_ERROR(context.Run(first, count * DivideUp(rows.length, first_run),
                                 24.0 * static_cast<double>(std::min(first_run, rows.length))));
  const int64_t longest_piece = on_gpu ? kShortRun : 4096;
  for (int64_t run = first_run; run < rows.length; run *= 2) {
    const int64_t piece = std::min(2 * run, longest_piece);
    const MergeRunsKernel merge = {sorted.data<SortEntry>(), spare.data<SortEntry>(), rows.length,
                                   run, piece};
    RW_RETURN_IF_ERROR(context.Run(merge, count * DivideUp(rows.length, piece), 9.0 * piece));
    std::swap(sorted, spare);
  }
  return sorted;
}

void AddOrderOps(OpRows& table) {
  std::vector<OptionDoc> options = {
      {"axis", "0"}, {"direction", "`asc`, or `desc`"}, {"stable", "ignored"}};
  table.Add("sort", Family::kOrder, "tensor", options,
            "A stable sort along the axis, with NaN as the largest value. Not complex.", InferSort,
            EvaluateSort, 0, kValues);
  options.push_back({"type", "s32"});
  table.Add("argsort", Family::kOrder, "tensor", options, "Where each element of `sort` came from.",
            InferSort, EvaluateSort, 0, kPlaces);
}

}  // namespace ropewalk::tensor::ops
