#pragma once

#include <span>

#include "runtime/tensor/context.h"

namespace ropewalk::tensor {

// `config` has low, high and interior amounts for each axis in turn.
StatusOr<Shape> PaddedShape(const Shape& shape, std::span<const int64_t> config);

// Writes the tensor's elements where they belong in `padded`, and leaves the rest as it is.
Status PlaceInPadding(const Context& context, const Tensor& tensor, std::span<const int64_t> config,
                      const Tensor& padded);

}  // namespace ropewalk::tensor
