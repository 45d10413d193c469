// Converts between floats and the stored types.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/dtype.h"

namespace ropewalk {

// The number of values must be a multiple of the type's block size. `bytes` is aligned for float.
void DecodeValues(DType type, const std::byte* bytes, std::span<float> values);
void EncodeValues(DType type, std::span<const float> values, std::byte* bytes);

}  // namespace ropewalk
