// quantized_matmul, which `linear` also is when it is given a model's weight.
#pragma once

#include "runtime/tensor/heavy/work.h"

namespace ropewalk::tensor {

// The result's shape for the inputs x, weight and perhaps bias, with a weight of this size.
StatusOr<Shape> ProjectedShape(std::span<const Spec> inputs, int64_t rows, int64_t columns);

StatusOr<Specs> InferQuantizedMatMul(const Signature& call);
Status QuantizedMatMul(const Call& call, Work& work);

}  // namespace ropewalk::tensor
