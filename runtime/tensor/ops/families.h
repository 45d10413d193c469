// Each file in this folder adds its rows to the op table.
#pragma once

#include <span>
#include <vector>

#include "runtime/tensor/op.h"

namespace ropewalk::tensor {

void AddCreateOps(std::vector<Op>& table);
void AddElementwiseOps(std::vector<Op>& table);
void AddFunctionOps(std::vector<Op>& table);
void AddIndexOps(std::vector<Op>& table);
void AddMoveOps(std::vector<Op>& table);
void AddOrderOps(std::vector<Op>& table);
void AddRandomOps(std::vector<Op>& table);
void AddReduceOps(std::vector<Op>& table);
void AddShapeOps(std::vector<Op>& table);
void AddSliceOps(std::vector<Op>& table);
void AddWindowOps(std::vector<Op>& table);

// The count of inputs, and the names of the options.
Status CheckForm(const Op& op, int64_t inputs, const Options& options);

// The one op whose output's size depends on values, and which so has no `evaluate`.
StatusOr<Tensors> ApplyInspect(const Context& context, const Op& op, std::span<const Tensor> inputs,
                               const Options& options);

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

}  // namespace ropewalk::tensor
