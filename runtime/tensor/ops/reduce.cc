// Reductions are trees whose form depends on the shape alone, so any device or thread count adds
// in the same order.
#include <algorithm>
#include <cmath>

#include "kernels/ops/tensor/search.h"
#include "runtime/tensor/code_builder.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/families.h"
#include "runtime/tensor/ops/folding.h"

namespace ropewalk::tensor::ops {
namespace {

constexpr int64_t kBranching = 32;

struct Reduction {
  std::string_view name;
  Opcode opcode;
  bool on_flags;
  std::string_view doc;
};

constexpr Reduction kReductions[] = {
    {"all", Opcode::kMin, true, "u8: whether no element is zero."},
    {"any", Opcode::kMax, true, "u8: whether some element is not zero."},
    {"sum", Opcode::kAdd, false,
     "The sum. 8- and 16-bit integers widen to 32 bits, and u64 becomes s64."},
    {"product", Opcode::kMultiply, false, "The product, in the type of `sum`."},
    {"reduce_max", Opcode::kMax, false, "The largest element, or NaN. Not complex."},
    {"reduce_min", Opcode::kMin, false, "The smallest element, or NaN. Not complex."},
};

bool Picks(Opcode opcode) { return opcode == Opcode::kMin || opcode == Opcode::kMax; }

// One level of a tree over [outer, length, inner]. Row r goes into row r % n of the result, where n
// is about length / kBranching, so that neighbouring lanes read neighbouring memory. The code's
// last input is the total.
StatusOr<Tensor> FoldLevel(const Context& context, const Code& code,
                           std::vector<tensor::Operand> inputs, const AroundAxis& rows,
                           double identity) {
  const int64_t kept = std::max<int64_t>(DivideUp(rows.length, kBranching), 1);
  const int64_t folds = rows.length / kept;
  RW_ASSIGN_OR_RETURN(Tensor totals,
                      context.Allocate({code.result_type, {rows.outer, kept, rows.inner}}));
  RW_RETURN_IF_ERROR(Fill(context, identity, totals));
  for (tensor::Operand& input : inputs) input.fold_strides = {kept * input.strides[1]};
  inputs.push_back({&totals, StridesOf(totals.shape())});
  RW_RETURN_IF_ERROR(RunCode(context, code, totals.shape(), inputs, inputs.back(), Shape{folds}));
  for (tensor::Operand& input : std::span(inputs).first(inputs.size() - 1)) {
    input.offset = folds * input.fold_strides[0];
  }
  RW_RETURN_IF_ERROR(RunCode(context, code, Shape{rows.outer, rows.length % kept, rows.inner},
                             inputs, inputs.back()));
  return totals;
}

tensor::Operand RowsOf(const Tensor& tensor, const AroundAxis& rows) {
  return {&tensor, {rows.length * rows.inner, rows.inner, 1}};
}

// The levels above the first.
StatusOr<Tensor> FinishTree(const Context& context, Opcode opcode, Tensor totals, double identity) {
  while (totals.shape()[1] > 1) {
    const AroundAxis rows(totals.shape(), 1);
    RW_ASSIGN_OR_RETURN(totals,
                        FoldLevel(context, CombiningCode(opcode, totals.type(), totals.type()),
                                  {RowsOf(totals, rows)}, rows, identity));
  }
  return totals;
}

// Gives [outer, 1, inner] of the wide type `total`.
StatusOr<Tensor> ReduceRows(const Context& context, Opcode opcode, const Tensor& tensor,
                            const AroundAxis& rows, Type total, bool as_flag = false) {
  const double identity = !as_flag ? IdentityOf(opcode) : opcode == Opcode::kMin ? 1 : 0;
  RW_ASSIGN_OR_RETURN(Tensor totals,
                      FoldLevel(context, CombiningCode(opcode, tensor.type(), total, as_flag),
                                {RowsOf(tensor, rows)}, rows, identity));
  return FinishTree(context, opcode, std::move(totals), identity);
}

Type SumType(Type type) {
  if (!IsInteger(type)) return type;
  return SizeOf(type) == 8 ? Type::kS64 : IsSigned(type) ? Type::kS32 : Type::kU32;
}

Status RequireElements(int64_t length) {
  return length > 0 ? OkStatus() : InvalidArgument("an empty axis has no extreme");
}

StatusOr<Specs> InferReduction(const Signature& call) {
  const Reduction& reduction = kReductions[call.op.variant];
  const Spec& input = call.inputs[0];
  RW_ASSIGN_OR_RETURN(Shape shape, ReducedShape(input.shape, call.options));
  if (reduction.on_flags) return One(Type::kU8, std::move(shape));
  if (!Picks(reduction.opcode)) return One(SumType(input.type), std::move(shape));
  RW_RETURN_IF_ERROR(RequireOrdered(input.type));
  RW_RETURN_IF_ERROR(RequireElements(
      ElementCount(Pick(input.shape, *GetReducedAxes(call.options, input.rank())))));
  return One(input.type, std::move(shape));
}

Status EvaluateReduction(const Call& call) {
  const Reduction& reduction = kReductions[call.op.variant];
  const Tensor& output = call.outputs[0];
  Tensor totals = call.inputs[0];
  Shape shape = totals.shape();
  RW_ASSIGN_OR_RETURN(Ints axes, GetReducedAxes(call.options, shape.size()));
  // With nothing to add up, or no axis to reduce, one level over no rows or one row does it all.
  if (totals.elements() == 0 || axes.empty()) {
    shape = {axes.empty() ? 1 : 0, output.elements()};
    axes = {0};
  }
  // Each run of neighbouring axes is one tree, the first one first.
  for (size_t begin = 0, end = 1; begin < axes.size(); begin = end++) {
    while (end < axes.size() && axes[end] == axes[end - 1] + 1) ++end;
    RW_ASSIGN_OR_RETURN(totals, ReduceRows(call.context, reduction.opcode, totals,
                                           AroundAxis(shape, axes[begin], axes[end - 1]),
                                           WideType(output.type()), reduction.on_flags));
    for (size_t i = begin; i < end; ++i) shape[axes[i]] = 1;
  }
  return ConvertInto(call.context, totals.Reshaped(output.shape()), output);
}

StatusOr<AroundAxis> SearchedRows(const Spec& input, const Options& options) {
  if (!options.Has("axis")) return AroundAxis(Shape{input.elements()}, 0);
  RW_ASSIGN_OR_RETURN(const int axis, options.GetAxis("axis", input.rank()));
  return AroundAxis(input.shape, axis);
}

StatusOr<int> GetHighTieBreak(const Options& options) {
  return options.GetChoice("tie_break", {"low", "high"});
}

StatusOr<Specs> InferSearch(const Signature& call) {
  const Spec& input = call.inputs[0];
  RW_RETURN_IF_ERROR(RequireOrdered(input.type));
  RW_RETURN_IF_ERROR(GetHighTieBreak(call.options).status());
  RW_ASSIGN_OR_RETURN(const bool keep, call.options.GetBool("keep_axis", false));
  RW_ASSIGN_OR_RETURN(const AroundAxis rows, SearchedRows(input, call.options));
  RW_RETURN_IF_ERROR(RequireElements(rows.length));
  RW_ASSIGN_OR_RETURN(const Type type, GetIndexType(call.options, rows.length));
  if (!call.options.Has("axis")) return One(type, {});
  const int axis = *call.options.GetAxis("axis", input.rank());
  Shape shape = input.shape;
  shape[axis] = 1;
  if (!keep) shape.erase(shape.begin() + axis);
  return One(type, std::move(shape));
}

Status SearchContiguousRows(const Call& call, const AroundAxis& rows, bool highest) {
  const Tensor& input = call.inputs[0];
  SearchedValues searched = {input.data(), nullptr, rows.length, input.type(),
                             static_cast<Opcode>(call.op.variant) == Opcode::kMin};
  const int64_t pieces = searched.pieces();
  RW_ASSIGN_OR_RETURN(const Tensor ranks,
                      call.context.Allocate({Type::kU64, {rows.outer, pieces}}));
  RW_ASSIGN_OR_RETURN(const Tensor places,
                      call.context.Allocate({Type::kS64, call.outputs[0].shape()}));
  searched.ranks = ranks.data<uint64_t>();
  const auto piece = static_cast<double>(searched.PieceSize(0));
  RW_RETURN_IF_ERROR(
      call.context.Run(RankPiecesKernel{searched}, rows.outer * pieces, 40 + piece / 2));
  RW_RETURN_IF_ERROR(call.context.Run(PlaceExtremeKernel{searched, places.data<int64_t>(), highest},
                                      rows.outer, 20 + piece + 2.0 * static_cast<double>(pieces)));
  return ConvertInto(call.context, places, call.outputs[0]);
}

// Where neighbouring lanes take different rows, it finds each extreme and then its place.
Status EvaluateSearch(const Call& call) {
  const Tensor& input = call.inputs[0];
  RW_ASSIGN_OR_RETURN(const AroundAxis rows, SearchedRows(input.spec(), call.options));
  const bool highest = *GetHighTieBreak(call.options) != 0;
  if (rows.inner == 1 && !call.context.device().is_gpu())
    return SearchContiguousRows(call, rows, highest);
  RW_ASSIGN_OR_RETURN(const Tensor extremes,
                      ReduceRows(call.context, static_cast<Opcode>(call.op.variant), input, rows,
                                 WideType(input.type())));
  const Opcode choose = highest ? Opcode::kMax : Opcode::kMin;
  RW_ASSIGN_OR_RETURN(
      Tensor places,
      FoldLevel(call.context, LocatingCode(input.type(), highest),
                {RowsOf(input, rows), {nullptr, {0, 1, 0}}, {&extremes, {rows.inner, 0, 1}}}, rows,
                IdentityOf(choose)));
  RW_ASSIGN_OR_RETURN(places, FinishTree(call.context, choose, places, IdentityOf(choose)));
  return ConvertInto(call.context, places.Reshaped(call.outputs[0].shape()), call.outputs[0]);
}

}  // namespace

double IdentityOf(Opcode opcode) {
  if (Picks(opcode)) return opcode == Opcode::kMin ? HUGE_VAL : -HUGE_VAL;
  return opcode == Opcode::kAdd ? 0 : 1;
}

Code CombiningCode(Opcode opcode, Type element, Type total, bool as_flag) {
  CodeBuilder builder;
  Term x = builder.Input(element);
  const Term so_far = builder.Input(total);
  if (as_flag) x = builder.Apply(Opcode::kNonZero, x);
  return builder.Finish(builder.Apply(opcode, builder.Convert(x, total), so_far));
}

Code LocatingCode(Type element, bool highest) {
  CodeBuilder builder;
  const Term stored = builder.Input(element);
  const Term place = builder.Input(Type::kS64);
  const Term sought = builder.Input(WideType(element));
  const Term found = builder.Input(Type::kS64);
  const Term x = builder.Convert(stored, sought.type);
  Term hit = builder.Apply(Opcode::kEqual, x, sought);
  if (IsFloat(element)) hit = builder.Apply(Opcode::kMax, hit, builder.Apply(Opcode::kIsNan, x));
  const Term better = builder.Apply(highest ? Opcode::kMax : Opcode::kMin, place, found);
  return builder.Finish(builder.Select(hit, better, found));
}

StatusOr<Ints> GetReducedAxes(const Options& options, int rank) {
  RW_ASSIGN_OR_RETURN(const Ints axes, options.GetAxes("axes", rank, AllAxes(rank)));
  return AllAxes(rank, AllAxes(rank, axes));
}

StatusOr<Shape> ReducedShape(const Shape& shape, const Options& options) {
  RW_ASSIGN_OR_RETURN(const Ints axes, GetReducedAxes(options, shape.size()));
  RW_ASSIGN_OR_RETURN(const bool keep, options.GetBool("keep_axes", false));
  if (!keep) return Pick(shape, AllAxes(shape.size(), axes));
  Shape kept = shape;
  for (const int64_t axis : axes) kept[axis] = 1;
  return kept;
}

StatusOr<Type> GetIndexType(const Options& options, int64_t length) {
  RW_ASSIGN_OR_RETURN(const Type type, options.GetType("type", Type::kS32));
  const int bits = 8 * SizeOf(type) - (IsSigned(type) ? 1 : 0);
  if (IsInteger(type) && (bits >= 63 || length <= int64_t{1} << bits)) return type;
  return InvalidArgument("option `type` must be an integer type that can index {} elements, not {}",
                         length, Name(type));
}

void AddReduceOps(OpRows& table) {
  int variant = 0;
  for (const Reduction& reduction : kReductions) {
    table.Add(reduction.name, Family::kReduce, "tensor", {{"axes", "all"}, {"keep_axes", "false"}},
              reduction.doc, InferReduction, EvaluateReduction, 0, variant++);
  }
  const std::vector<OptionDoc> options = {{"axis", "flattened"},
                                          {"keep_axis", "false"},
                                          {"tie_break", "`low`, or `high`"},
                                          {"type", "s32"}};
  table.Add("argmax", Family::kReduce, "tensor", options,
            "The index of the largest element, or of a NaN. Not complex.", InferSearch,
            EvaluateSearch, 0, static_cast<int>(Opcode::kMax));
  table.Add("argmin", Family::kReduce, "tensor", options,
            "The index of the smallest element, or of a NaN. Not complex.", InferSearch,
            EvaluateSearch, 0, static_cast<int>(Opcode::kMin));
}

}  // namespace ropewalk::tensor::ops
