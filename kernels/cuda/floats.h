// Reads weights that are stored as floats.
#pragma once

#include <cstddef>

#include "kernels/cuda/tiles.h"

namespace ropewalk::cuda {

struct EightFloats {
  float values[8];
};

// `index` counts values, and is a multiple of 8.
template <DType kType>
RW_DEVICE EightFloats LoadEight(const void* base, int64_t index) {
  EightFloats out;
  if constexpr (kType == DType::kF32) {
    const float* from = static_cast<const float*>(base) + index;
    const Words4 words[2] = {Load16(from), Load16(from + 4)};
    RW_UNROLL
    for (int i = 0; i < 8; ++i) out.values[i] = __uint_as_float(words[i / 4].w[i % 4]);
  } else {
    const Words4 words = Load16(static_cast<const uint16_t*>(base) + index);
    RW_UNROLL
    for (int i = 0; i < 8; ++i) {
      out.values[i] = kType == DType::kF16 ? HalfAt(words.w, i)
                                           : __uint_as_float(words.w[i / 2] >> (i % 2 * 16) << 16);
    }
  }
  return out;
}

}  // namespace ropewalk::cuda
