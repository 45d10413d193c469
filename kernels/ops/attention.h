// What attention is on every backend: its constants, and how a head lies in a page.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/numeric/rounding.h"
#include "kernels/ops/step.h"

namespace ropewalk::inline ops {

// Positions are taken in fixed segments, each from an empty softmax state, and those are folded
// left to right. So a query gets the same bits alone as among many.
inline constexpr int kSegmentPages = 4;
inline constexpr int kSegmentTokens = kSegmentPages * kPageTokens;

// A segment's weights become codes of at most kTopWeightCode, which add up to about
// kWeightCodeTotal at most. With values of at most kTopValueCode, their products stay under 2^24.
inline constexpr float kTopValueCode = 511;
inline constexpr float kTopWeightCode = 2048;
inline constexpr float kWeightCodeTotal = 32768;
static_assert((kWeightCodeTotal + kSegmentTokens / 2.0) * kTopValueCode < 0x1p24);

// Scores are in powers of two.
RW_HOST_DEVICE inline float ScoreFactor(int head_dim) {
  return kLog2E / sqrtf(static_cast<float>(head_dim));
}

// 2^x is 2^power times this polynomial of the rest, to within 3e-7, and 0 below kLeastExponent.
inline constexpr float kLeastExponent = -64;
inline constexpr int kExp2Degree = 5;
constexpr float Exp2Term(int power) {
  constexpr float kTerms[kExp2Degree + 1] = {
      1, 0x1.62e42ap-1F, 0x1.ebf9bcp-3F, 0x1.c6b752p-5F, 0x1.3cea88p-7F, 0x1.5bba14p-10F};
  return kTerms[power];
}

// Keys and values lie in a tile for each run of 32 dimensions: [step][output][kDepth]. For keys an
// output is a slot and the steps go through the dimensions, and for values the other way round. So
// a step is the operand of one multiply-add, and no sum crosses SIMD lanes.
//
// In an F16 cache a CPU holds the codes as 16-bit integers, as saved pages do, and a GPU as halves.
template <DType kType>
struct HeadPage {
  static constexpr bool kExact = kType == DType::kF32;
  static constexpr bool kScaledRuns = kType == DType::kQ8_0;
  using Code = std::conditional_t<kExact, float, std::conditional_t<kScaledRuns, int8_t, int16_t>>;
  using Scale = std::conditional_t<kScaledRuns, uint16_t, float>;  // a half or a float
  static constexpr int kDepth = kExact ? 1 : 2;
  static constexpr int kTileCodes = 32 * kPageTokens;
  static constexpr int kTileSteps = 32 / kDepth;

  static constexpr int KeyIndex(int slot, int dim) {
    return (dim / kDepth * kPageTokens + slot) * kDepth + dim % kDepth;
  }
  static constexpr int ValueIndex(int slot, int dim) {
    return dim / 32 * kTileCodes + (slot / kDepth * 32 + dim % 32) * kDepth + slot % kDepth;
  }
  // Where the scales of a run's slots start.
  static constexpr int ScalesOf(int run) { return kScaledRuns ? run * kPageTokens : 0; }

  RW_HOST_DEVICE static HeadPage At(std::byte* codes, std::byte* scales, int runs) {
    auto* keys = reinterpret_cast<Code*>(codes);
    auto* key_scales = reinterpret_cast<Scale*>(scales);
    return {keys, keys + runs * kTileCodes, key_scales,
            key_scales + (kExact ? 0 : ScalesOf(runs - 1) + kPageTokens)};
  }

  Code* keys;
  Code* values;
  Scale* key_scales;
  Scale* value_scales;
};

}  // namespace ropewalk::inline ops
