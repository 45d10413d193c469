// Converts between floats and the stored types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/numeric/rounding.h"
#include "kernels/quant/dtype.h"

namespace ropewalk::inline quant {

// The number of values must be a multiple of the type's block size. `bytes` is aligned for float.
void DecodeValues(DType type, const std::byte* bytes, std::span<float> values);

// Up to kChunkColumns values of F16 or BF16 as wide codes, padded with zeros.
struct WideChunk {
  int16_t codes[kChunkColumns];
  float scale;
};
WideChunk RoundHalves(DType type, const std::byte* bytes, int count);

// `type` is one of WritableDTypes. `importance`, if given, has a positive number for each column of
// the rows in `values`, and says how much a squared error there counts in the K types.
void EncodeValues(DType type, std::span<const float> values, std::byte* bytes,
                  std::span<const float> importance = {});

}  // namespace ropewalk::inline quant
