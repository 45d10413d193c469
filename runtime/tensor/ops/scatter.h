#pragma once

#include <span>

#include "runtime/tensor/context.h"

namespace ropewalk::tensor {

// Adds or puts a block of `updates` at each of the s64 `offsets` of the target, in order. Blocks at
// different offsets do not overlap.
Status Scatter(const Context& context, const Tensor& offsets, const Tensor& updates,
               std::span<const int64_t> block_shape, std::span<const int64_t> block_strides,
               bool add, const Tensor& target);

}  // namespace ropewalk::tensor
