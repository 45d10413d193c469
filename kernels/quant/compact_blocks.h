// The weight types that are read but never written. Like a grid block, each gives a value as
// Scale(its group) * Value(i), and perhaps + Min(its group). Code(i) is the stored integer.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels/quant/blocks.h"
#include "kernels/quant/grid_blocks.h"

namespace ropewalk::inline quant {

// What each four-bit code stands for, as signed bytes from the lowest up.
struct Levels {
  uint64_t low, high;
  constexpr int operator[](int code) const {
    return static_cast<int8_t>((code < 8 ? low : high) >> (code % 8 * 8));
  }
};
// -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
constexpr Levels Iq4Levels() { return {0xF6EADDCFBFAD9881, 0x7159453526190D01}; }
// Twice the values of an E2M1 float: 0, 1, 2, 3, 4, 6, 8, 12, and their negatives.
constexpr Levels Fp4Levels() { return {0x0C08060403020100, 0xF4F8FAFCFDFEFF00}; }

// Each run of 32 bytes holds 128 values, 32 at each place.
constexpr int TwoBitsOf256(const uint8_t* bytes, int i) {
  return bytes[i / 128 * 32 + i % 32] >> (i % 128 / 32 * 2) & 3;
}

struct BlockQ2_K {
  static constexpr int kSize = 256;
  static constexpr int kGroupSize = 16;
  static constexpr bool kHasMin = true;
  uint8_t scales[16];  // a scale in the low nibble, and a minimum in the high one
  uint8_t low[64];
  uint16_t d, dmin;
  constexpr int Code(int i) const { return TwoBitsOf256(low, i); }
  constexpr int Value(int i) const { return Code(i); }
  constexpr float Scale(int g) const { return HalfToFloat(d) * static_cast<float>(scales[g] & 15); }
  constexpr float Min(int g) const {
    return -HalfToFloat(dmin) * static_cast<float>(scales[g] >> 4);
  }
};

struct BlockQ3_K {
  static constexpr int kSize = 256;
  static constexpr int kGroupSize = 16;
  static constexpr bool kHasMin = false;
  uint8_t high[32];
  uint8_t low[64];
  uint8_t scales[12];
  uint16_t d;
  constexpr int Code(int i) const {
    return TwoBitsOf256(low, i) | (high[i % 32] >> (i / 32) & 1) << 2;
  }
  constexpr int Value(int i) const { return Code(i) - 4; }
  constexpr int ScaleCode(int g) const {
    return (scales[g % 8] >> (g / 8 * 4) & 15) | (scales[8 + g % 4] >> (g / 4 * 2) & 3) << 4;
  }
  constexpr float Scale(int g) const {
    return HalfToFloat(d) * static_cast<float>(ScaleCode(g) - 32);
  }
};

struct BlockIQ4_NL {
  static constexpr int kSize = 32;
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = false;
  uint16_t d;
  uint8_t low[16];
  constexpr int Code(int i) const { return NibbleOf32(low, i); }
  constexpr int Value(int i) const { return Iq4Levels()[Code(i)]; }
  constexpr float Scale(int /*group*/) const { return HalfToFloat(d); }
};

struct BlockIQ4_XS {
  static constexpr int kSize = 256;
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = false;
  uint16_t d;
  uint16_t scales_high;
  uint8_t scales_low[4];
  uint8_t low[128];
  constexpr int Code(int i) const { return NibbleOf32(low + i / 32 * 16, i % 32); }
  constexpr int Value(int i) const { return Iq4Levels()[Code(i)]; }
  constexpr float Scale(int g) const {
    const int code = NibbleAt(scales_low, g) | (scales_high >> (2 * g) & 3) << 4;
    return HalfToFloat(d) * static_cast<float>(code - 32);
  }
};

struct BlockMXFP4 {
  static constexpr int kSize = 32;
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = false;
  uint8_t exponent;
  uint8_t low[16];
  constexpr int Code(int i) const { return NibbleOf32(low, i); }
  constexpr int Value(int i) const { return Fp4Levels()[Code(i)]; }
  // 2^(exponent - 128), of which the two lowest are subnormal.
  constexpr float Scale(int /*group*/) const {
    return std::bit_cast<float>(exponent < 2 ? (exponent + 1U) << 21 : (exponent - 1U) << 23);
  }
};

static_assert(sizeof(BlockQ2_K) == 84 && sizeof(BlockQ3_K) == 110 && sizeof(BlockMXFP4) == 17);
static_assert(sizeof(BlockIQ4_NL) == 18 && sizeof(BlockIQ4_XS) == 136);

// The signed codes from `first` on, one in each byte. `first` is a multiple of four.
template <typename Block>
constexpr uint32_t FourValues(const Block& block, int first, const Grids& grids) {
  if constexpr (requires { block.Eight(0, grids); }) {
    return static_cast<uint32_t>(block.Eight(first / 8, grids) >> (first % 8 * 8));
  } else {
    uint32_t four = 0;
    for (int i = 0; i < 4; ++i) four |= (block.Value(first + i) & 0xFFU) << (8 * i);
    return four;
  }
}

}  // namespace ropewalk::inline quant
