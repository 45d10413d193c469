// What the files of this folder share. Each adds its rows to the op table.
#pragma once

#include <span>
#include <vector>

#include "runtime/tensor/movement.h"
#include "runtime/tensor/ops/table.h"

namespace ropewalk::tensor::ops {

struct OpRows {
  // The names of the inputs also give their count. The last may end in " (optional)", a list that
  // starts with "optionally " may be left out, and "tensors" is one or more.
  Op& Add(std::string_view name, Family family, std::string_view inputs,
          std::vector<OptionDoc> options, std::string_view doc, decltype(Op::infer) infer,
          decltype(Op::evaluate) evaluate, uint8_t traits = 0, int variant = 0);

  std::vector<Op> ops;
};

void AddAttentionOp(OpRows& table);
void AddConvOp(OpRows& table);
void AddCreateOps(OpRows& table);
void AddElementwiseOps(OpRows& table);
void AddFftOps(OpRows& table);
void AddFunctionOps(OpRows& table);
void AddIndexOps(OpRows& table);
void AddLayerOps(OpRows& table);
void AddLinearAlgebraOps(OpRows& table);
void AddMoveOps(OpRows& table);
void AddOrderOps(OpRows& table);
void AddProductOps(OpRows& table);
void AddQuantizedOps(OpRows& table);
void AddRandomOps(OpRows& table);
void AddReduceOps(OpRows& table);
void AddRescaleOp(OpRows& table);
void AddRopeOps(OpRows& table);
void AddShapeOps(OpRows& table);
void AddSliceOps(OpRows& table);
void AddWindowOps(OpRows& table);

// Fills the output with the first bytes of the first input.
Status CopyBytes(const Call& call);

inline Specs One(Type type, Shape shape) {
  Specs specs;
  specs.push_back({type, std::move(shape)});
  return specs;
}

inline Status RequireOrdered(Type type) {
  return IsComplex(type) ? InvalidArgument("{} values have no order", Name(type)) : OkStatus();
}

inline Status RequireScalar(const Spec& spec, std::string_view name) {
  if (spec.rank() == 0) return OkStatus();
  return InvalidArgument("{} must be a scalar, but is {}", name, ToString(spec));
}

// A shape seen as [outer, length, inner], where `length` covers the axes from `first` to `last`.
struct AroundAxis {
  AroundAxis(std::span<const int64_t> shape, int axis) : AroundAxis(shape, axis, axis) {}
  AroundAxis(std::span<const int64_t> shape, int first, int last)
      : outer(ElementCount(shape.first(first))),
        length(ElementCount(shape.subspan(first, last + 1 - first))),
        inner(ElementCount(shape.subspan(last + 1))) {}

  int64_t outer, length, inner;
};

// The `type` option of an op that gives places along an axis of `length`.
StatusOr<Type> GetIndexType(const Options& options, int64_t length);

// `config` has low, high and interior amounts for each axis in turn.
StatusOr<Shape> PaddedShape(const Shape& shape, std::span<const int64_t> config);

// Writes the tensor's elements where they belong in `padded`, and leaves the rest as it is.
Status PlaceInPadding(const Context& context, const Tensor& tensor, std::span<const int64_t> config,
                      const Tensor& padded);

// Adds or puts a block of `updates` at each of the s64 `offsets` of the target, in order. Blocks at
// different offsets do not overlap.
Status Scatter(const Context& context, const Tensor& offsets, const Tensor& updates,
               std::span<const int64_t> block_shape, std::span<const int64_t> block_strides,
               bool add, const Tensor& target);

// Sorts each row of `values`, seen as `rows`, along its middle axis. The result is s64, and holds a
// SortEntry for each of [outer, inner, length].
StatusOr<Tensor> SortRows(const Context& context, const Tensor& values, const AroundAxis& rows,
                          bool descending);

// What the files of products share.

// What the operands of a product are converted to. An integer may be too large for a result of 16
// bits though the product is not.
inline Type OperandsOf(Type a, Type b, Type result) {
  return IsFloat(result) && SizeOf(result) == 2 && a != b ? Type::kF32 : result;
}

// The result's shape for the inputs x, weight and perhaps bias, with a weight of this size.
StatusOr<Shape> ProjectedShape(std::span<const Spec> inputs, int64_t rows, int64_t columns);

// quantized_matmul, which `linear` also is when it is given a model's weight.
StatusOr<Specs> InferQuantizedMatMul(const Signature& call);
Status QuantizedMatMul(const Call& call);

}  // namespace ropewalk::tensor::ops
