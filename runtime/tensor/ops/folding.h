// What reductions over axes and over windows share.
#pragma once

#include "kernels/ops/tensor/code.h"
#include "runtime/tensor/op.h"

namespace ropewalk::tensor::ops {

// For each index of `shape`, the elements of a tensor that are folded into one.
struct Folding {
  Shape shape;
  Ints strides;
  Shape fold_shape;
  Ints fold_strides;
};

// The value that kAdd, kMultiply, kMin or kMax leaves alone, to be converted as by as_type.
double IdentityOf(Opcode opcode);

// Inputs: an element, and the total so far. With `as_flag`, an element counts as 0 or 1.
Code CombiningCode(Opcode opcode, Type element, Type total, bool as_flag = false);

// Inputs: an element, its s64 place, the value sought in its wide type, and the s64 place found so
// far. It keeps the lowest or highest place of that value or of a NaN.
Code LocatingCode(Type element, bool highest);

// The `axes` option, ascending.
StatusOr<Ints> GetReducedAxes(const Options& options, int rank);
// The shape that the `axes` and `keep_axes` options leave.
StatusOr<Shape> ReducedShape(const Shape& shape, const Options& options);

struct Windows {
  Ints padding;  // low, high and 0 for each axis
  Shape padded_shape;
  Folding folding;  // in the padded tensor
};

// From the options that the window ops share.
StatusOr<Windows> PlanWindows(const Spec& input, const Options& options);
std::vector<OptionDoc> WindowOptions();

// The tensor as `type`, padded for the windows with a scalar.
StatusOr<Tensor> PadForWindows(const Context& context, const Tensor& tensor, const Windows& windows,
                               const Tensor& value, Type type);

// Runs code whose inputs are an element and the total, which `totals` holds the start of.
Status Fold(const Context& context, const Code& code, const Tensor& tensor, const Folding& folding,
            const Tensor& totals);

}  // namespace ropewalk::tensor::ops
