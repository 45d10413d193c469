// How floats become integer codes, and the order of their sums. See docs/numerics.md.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "kernels/numeric/math.h"

namespace ropewalk::inline numeric {

// Floats near this are the integers. So adding it rounds, and leaves the integer in the low bits;
// and an integer below 2^22 that is added to its bits is a float, with no conversion.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr int32_t kRounderBits = 0x4B400000;

inline constexpr float kLeastScaledSize = 0x1p-100F;
inline constexpr float kTopByteCode = 127;

// Wide codes are integers that an f16 holds, and rounding leaves a vector of them shorter than
// 2^12. The terms of a dot product then add up to under 2^24, so no order or adder can round it.
inline constexpr float kWideLength = 4064;
// Beyond this, an f16 holds only the even integers.
inline constexpr float kTopOddCode = 2048;

// A product takes its columns in chunks, and those in at most kMostSegments runs of equal length.
inline constexpr int kChunkBlocks = 8;
inline constexpr int kChunkColumns = 32 * kChunkBlocks;
inline constexpr int kMostSegments = 8;
constexpr int SegmentChunks(int chunks) { return DivideUp(chunks, kMostSegments); }

// value = scale * code. With an inverse of 0, every code is 0.
struct CodeScale {
  float scale, inverse;
};

// Makes `size` the code `top`.
RW_HOST_DEVICE inline CodeScale ScaleToFit(float size, float top) {
  if (!(size <= FLT_MAX)) return {NAN, 0};
  return {size / top, size >= kLeastScaledSize ? top / size : 0};
}

// For wide codes. Tiny squares have lost too many bits to bound anything.
RW_HOST_DEVICE inline CodeScale ScaleToLength(float squares) {
  return ScaleToFit(squares < kLeastScaledSize ? 0 : sqrtf(squares), kWideLength);
}

RW_HOST_DEVICE inline float NearestCode(float x, float inverse) {
  return inverse > 0 ? fmaf(x, inverse, kRounder) - kRounder : 0;
}

RW_HOST_DEVICE inline float NearestWideCode(float x, float inverse) {
  const float scaled = x * inverse;
  const float rounder = fabsf(scaled) > kTopOddCode ? 2 * kRounder : kRounder;
  return inverse > 0 ? scaled + rounder - rounder : 0;
}

// A float sum deals its terms out to so many lanes, and then adds those with AddInPairs.
inline constexpr int kShortSumLanes = 32;
inline constexpr int kLongSumLanes = 256;

// Adds neighbours until one is left.
template <int kCount>
RW_HOST_DEVICE inline float AddInPairs(const float* lanes) {
  if constexpr (kCount == 1) {
    return lanes[0];
  } else {
    return AddInPairs<kCount / 2>(lanes) + AddInPairs<kCount / 2>(lanes + kCount / 2);
  }
}

}  // namespace ropewalk::inline numeric
