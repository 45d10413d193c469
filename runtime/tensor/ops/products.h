// What the files of products share.
#pragma once

#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor {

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

}  // namespace ropewalk::tensor
