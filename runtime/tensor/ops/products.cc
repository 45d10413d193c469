// dot, linear and matmul.
#include "runtime/tensor/ops/families.h"

#include <algorithm>

#include "kernels/ops/tensor/range_kernels.h"

namespace ropewalk::tensor::ops {

namespace {

// One side's axes, by their part in a product.
struct Side {
  Ints batch, contract, free;
};

Ints Join(Ints first, const Ints& second, const Ints& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

StatusOr<Side> ReadSide(const Options& options, int rank, std::string_view batch,
                        std::string_view contract) {
  Side side;
  RW_ASSIGN_OR_RETURN(side.batch, options.GetAxes(batch, rank, Ints()));
  RW_ASSIGN_OR_RETURN(side.contract, options.GetAxes(contract, rank, Ints()));
  for (const int64_t axis : side.batch) {
    if (std::ranges::count(side.contract, axis) != 0) {
      return InvalidArgument("axis {} is in both {} and {}", axis, batch, contract);
    }
  }
  return side;
}

StatusOr<std::pair<Side, Side>> ReadSides(const Spec& a, const Spec& b, const Options& options) {
  RW_ASSIGN_OR_RETURN(Side left, ReadSide(options, a.rank(), "batch_axes1", "contract_axes1"));
  RW_ASSIGN_OR_RETURN(Side right, ReadSide(options, b.rank(), "batch_axes2", "contract_axes2"));
  if (options.empty() && a.rank() > 0 && b.rank() > 0) {
    left.contract = {a.rank() - 1};
    right.contract = {std::max(b.rank() - 2, 0)};
  }
  for (const auto& [name, axes] :
       {std::pair{"batch", &Side::batch}, {"contracted", &Side::contract}}) {
    if (Pick(a.shape, left.*axes) != Pick(b.shape, right.*axes)) {
      return InvalidArgument("the {} axes {} and {} have the sizes {} and {}, which differ", name,
                             ToString(left.*axes), ToString(right.*axes),
                             ToString(Pick(a.shape, left.*axes)),
                             ToString(Pick(b.shape, right.*axes)));
    }
  }
  left.free = AllAxes(a.rank(), Join(left.batch, left.contract, {}));
  right.free = AllAxes(b.rank(), Join(right.batch, right.contract, {}));
  return std::pair(std::move(left), std::move(right));
}

// A tensor as a batch of matrices, which is copied only if they lie neither in rows nor in columns.
struct Operand {
  Tensor tensor;
  ProductOperand view;
  int64_t rows, columns;
};

StatusOr<Operand> AsProductOperand(const Context& context, const Tensor& tensor, Type type,
                                   const Ints& batch, const Ints& rows, const Ints& columns) {
  const Ints plain = Join(batch, rows, columns);
  const Ints turned = Join(batch, columns, rows);
  const bool transposed = Moves(tensor.shape(), plain) && !Moves(tensor.shape(), turned);
  RW_ASSIGN_OR_RETURN(const Tensor arranged,
                      Arrange(context, tensor, transposed ? turned : plain, type));
  const int64_t m = ElementCount(Pick(tensor.shape(), rows));
  const int64_t n = ElementCount(Pick(tensor.shape(), columns));
  return Operand{arranged, ProductOperand::Dense(arranged.data(), m, n, transposed), m, n};
}

// `sums` has TypeOfSums(operands), and the batch's, a's and b's other axes in that order.
Status Contract(const Context& context, Type operands, const Tensor& a, const Side& left,
                const Tensor& b, const Side& right, const Tensor& sums, int32_t a_zero_point = 0,
                int32_t b_zero_point = 0) {
  if (a.elements() == 0) return Fill(context, 0, sums);
  RW_ASSIGN_OR_RETURN(Operand x,
                      AsProductOperand(context, a, operands, left.batch, left.free, left.contract));
  RW_ASSIGN_OR_RETURN(
      Operand y, AsProductOperand(context, b, operands, right.batch, right.contract, right.free));
  x.view.zero_point = a_zero_point;
  y.view.zero_point = b_zero_point;
  const int64_t batch = ElementCount(Pick(a.shape(), left.batch));
  return context.Compute(MatrixProduct{operands, batch, x.rows, y.columns, x.columns, x.view,
                                       y.view, sums.data(), x.rows * y.columns, y.columns});
}

StatusOr<Specs> InferDot(const Signature& call) {
  const Spec& a = call.inputs[0];
  const Spec& b = call.inputs[1];
  RW_ASSIGN_OR_RETURN(const auto sides, ReadSides(a, b, call.options));
  return Specs{{Promote(a.type, b.type),
                Join(Pick(a.shape, sides.first.batch), Pick(a.shape, sides.first.free),
                     Pick(b.shape, sides.second.free))}};
}

Status Dot(const Call& call) {
  const Tensor& a = call.inputs[0];
  const Tensor& b = call.inputs[1];
  const Tensor& out = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const auto sides, ReadSides(a.spec(), b.spec(), call.options));
  const Type operands = OperandsOf(a.type(), b.type(), out.type());
  return Produce(call.context, {TypeOfSums(operands), out.shape()}, {}, out,
                 [&](const Tensor& sums) {
                   return Contract(call.context, operands, a, sides.first, b, sides.second, sums);
                 });
}

StatusOr<Specs> InferLinear(const Signature& call) {
  const Spec& x = call.inputs[0];
  const Spec& weight = call.inputs[1];
  if (weight.packed) return InferQuantizedMatMul(call);
  if (weight.rank() != 2) return InvalidArgument("the weight must be [outputs, inputs]");
  RW_ASSIGN_OR_RETURN(Shape shape, ProjectedShape(call.inputs, weight.shape[0], weight.shape[1]));
  Type type = x.type;
  for (const Spec& input : call.inputs) type = Promote(type, input.type);
  return Specs{{ToFloating(type), std::move(shape)}};
}

Status Linear(const Call& call) {
  const Tensor& x = call.inputs[0];
  const Tensor& weight = call.inputs[1];
  const Tensor& out = call.outputs[0];
  if (weight.spec().packed) return QuantizedMatMul(call);
  const bool as_is = x.type() == out.type();
  const Type operands =
      OperandsOf(as_is ? x.type() : Type::kF32, as_is ? weight.type() : out.type(), out.type());
  return Produce(call.context, {TypeOfSums(operands), out.shape()}, {}, out,
                 [&](const Tensor& sums) -> Status {
                   RW_RETURN_IF_ERROR(Contract(call.context, operands, x,
                                               {{}, {x.rank() - 1}, AllAxes(x.rank() - 1)}, weight,
                                               {{}, {1}, {0}}, sums));
                   if (call.inputs.size() < 3) return OkStatus();
                   RW_ASSIGN_OR_RETURN(const Tensor bias,
                                       Convert(call.context, call.inputs[2], TypeOfSums(operands)));
                   RW_ASSIGN_OR_RETURN(const Op* add, FindOp("add"));
                   const Tensor terms[] = {sums, bias};
                   return Evaluate(call.context, *add, terms, {}, {&sums, 1});
                 });
}

StatusOr<int64_t> ReadOperandZeroPoint(const Options& options, std::string_view name, Type type) {
  const bool allowed = type == Type::kS8;
  return GetIntWithin(options, name, 0, allowed ? -128 : 0, allowed ? 127 : 0);
}

StatusOr<Specs> InferMatMul(const Signature& call) {
  const Spec& a = call.inputs[0];
  const Spec& b = call.inputs[1];
  const bool known =
      a.type == Type::kS8 || a.type == Type::kS16 || (IsFloat(a.type) && a.type != Type::kF64);
  if (!known || a.type != b.type) {
    return InvalidArgument("both inputs must have one of the types s8, s16, f16, bf16 and f32");
  }
  if (a.rank() != 3 || b.rank() != 3 || a.shape[0] != b.shape[0] || a.shape[2] != b.shape[1]) {
    return InvalidArgument("the shapes must be [N, H, C] and [N, C, W]");
  }
  RW_RETURN_IF_ERROR(ReadOperandZeroPoint(call.options, "a_zero_point", a.type).status());
  RW_RETURN_IF_ERROR(ReadOperandZeroPoint(call.options, "b_zero_point", a.type).status());
  return Specs{{TypeOfSums(a.type), {a.shape[0], a.shape[1], b.shape[2]}}};
}

Status MatMul(const Call& call) {
  const Type type = call.inputs[0].type();
  const Tensor& out = call.outputs[0];
  RW_ASSIGN_OR_RETURN(const int64_t a_zero,
                      ReadOperandZeroPoint(call.options, "a_zero_point", type));
  RW_ASSIGN_OR_RETURN(const int64_t b_zero,
                      ReadOperandZeroPoint(call.options, "b_zero_point", type));
  RW_RETURN_IF_ERROR(Contract(call.context, type, call.inputs[0], {{0}, {2}, {1}}, call.inputs[1],
                              {{0}, {1}, {2}}, out, static_cast<int32_t>(a_zero),
                              static_cast<int32_t>(b_zero)));
  // Fewer terms of at most 2^30 cannot leave 48 bits.
  if (type != Type::kS16 || call.inputs[0].shape()[2] < (1 << 17)) return OkStatus();
  return call.context.Run(WrapSums{out.data<int64_t>()}, out.elements(), 1);
}

}  // namespace

void AddProductOps(OpRows& table) {
  table.Add("dot", Family::kProduct, "a, b",
            {{"contract_axes1", "[]"},
             {"contract_axes2", "[]"},
             {"batch_axes1", "[]"},
             {"batch_axes2", "[]"}},
            "Sums products over the contracted axes, giving the batch axes, then a's "
            "others, then b's. With no options, as NumPy's `dot`. Integers wrap.",
            InferDot, Dot);
  table.Add("linear", Family::kModel, "x, weight, bias (optional)", {},
            "`x` times the transpose of `weight`, which is `[outputs, inputs]`, plus `bias`.",
            InferLinear, Linear, kTakesPacked);
  table.Add("matmul", Family::kModel, "a, b", {{"a_zero_point", "0"}, {"b_zero_point", "0"}},
            "TOSA's MATMUL of `[N, H, C]` by `[N, C, W]`: s8 gives s32, s16 gives 48 bits "
            "in s64, and f16, bf16 and f32 give f32.",
            InferMatMul, MatMul);
}

}  // namespace ropewalk::tensor::ops
