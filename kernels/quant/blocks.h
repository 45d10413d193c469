// GGUF's writable blocks, as they lie in a file. `d`, `m` and `dmin` are f16 bit patterns.
// Code(i) is the stored integer of value i.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/numeric/math.h"

namespace ropewalk::inline quant {

// A float is a block of one value.
struct BlockF32 {
  static constexpr int kSize = 1;
  float value;
};

struct BlockF16 {
  static constexpr int kSize = 1;
  uint16_t bits;
};

struct BlockBF16 {
  static constexpr int kSize = 1;
  uint16_t bits;
};

// Value i of 32 is the low nibble of byte i, or from 16 on the high nibble of byte i - 16.
constexpr int NibbleOf32(const uint8_t* bytes, int i) {
  return (bytes[i % 16] >> (i / 16 * 4)) & 15;
}

inline int BitOf32(const uint8_t* bytes, int i) { return (bytes[i / 8] >> (i % 8)) & 1; }

// value = d * code
struct BlockQ8_0 {
  static constexpr int kSize = 32;
  uint16_t d;
  int8_t codes[32];
  int Code(int i) const { return codes[i]; }
};

// value = d * (code - 8)
struct BlockQ4_0 {
  static constexpr int kSize = 32;
  uint16_t d;
  uint8_t low[16];
  int Code(int i) const { return NibbleOf32(low, i); }
};

// value = d * code + m
struct BlockQ4_1 {
  static constexpr int kSize = 32;
  uint16_t d, m;
  uint8_t low[16];
  int Code(int i) const { return NibbleOf32(low, i); }
};

// value = d * (code - 16)
struct BlockQ5_0 {
  static constexpr int kSize = 32;
  uint16_t d;
  uint8_t high[4];
  uint8_t low[16];
  int Code(int i) const { return NibbleOf32(low, i) | BitOf32(high, i) << 4; }
};

// value = d * code + m
struct BlockQ5_1 {
  static constexpr int kSize = 32;
  uint16_t d, m;
  uint8_t high[4];
  uint8_t low[16];
  int Code(int i) const { return NibbleOf32(low, i) | BitOf32(high, i) << 4; }
};

// A 6-bit scale and a 6-bit minimum for each of eight groups of 32 values.
struct GroupScales {
  uint8_t bytes[12];
  int Scale(int g) const {
    return g < 4 ? bytes[g] & 63 : (bytes[g + 4] & 15) | (bytes[g - 4] >> 6) << 4;
  }
  int Min(int g) const {
    return g < 4 ? bytes[g + 4] & 63 : bytes[g + 4] >> 4 | (bytes[g] >> 6) << 4;
  }
};

// Each run of 32 bytes holds 32 values in its low nibbles, and the next 32 in its high ones.
inline int NibbleOf256(const uint8_t* bytes, int i) {
  return (bytes[i / 64 * 32 + i % 32] >> (i / 32 % 2 * 4)) & 15;
}

// value = d * Scale(i / 32) * code - dmin * Min(i / 32)
struct BlockQ4_K {
  static constexpr int kSize = 256;
  uint16_t d, dmin;
  GroupScales groups;
  uint8_t low[128];
  int Code(int i) const { return NibbleOf256(low, i); }
};

// value = d * Scale(i / 32) * code - dmin * Min(i / 32)
struct BlockQ5_K {
  static constexpr int kSize = 256;
  uint16_t d, dmin;
  GroupScales groups;
  uint8_t high[32];
  uint8_t low[128];
  int Code(int i) const { return NibbleOf256(low, i) | ((high[i % 32] >> (i / 32)) & 1) << 4; }
};

// value = d * scales[i / 16] * (code - 32)
struct BlockQ6_K {
  static constexpr int kSize = 256;
  uint8_t low[128];
  uint8_t high[64];
  int8_t scales[16];
  uint16_t d;
  int Code(int i) const {
    const int half = i / 128;
    const int quarter = i % 128 / 32;
    const int nibble = (low[half * 64 + i % 64] >> (quarter / 2 * 4)) & 15;
    return nibble | ((high[half * 32 + i % 32] >> (quarter * 2)) & 3) << 4;
  }
};

// A block's codes, with one in each byte.
template <typename Block>
void ReadCodes(const Block& block, uint32_t (&words)[Block::kSize / 4]) {
  uint8_t codes[Block::kSize];
  // Unrolled in full, so that the shifts in Code become constants and the loop is vectorized.
  RW_UNROLL
  for (int first = 0; first < Block::kSize; first += 32) {
    RW_UNROLL
    for (int i = 0; i < 32; ++i) codes[first + i] = block.Code(first + i);
  }
  std::memcpy(words, codes, sizeof(codes));
}

constexpr uint32_t EachByte(uint32_t byte) { return byte * 0x01010101; }

static_assert(sizeof(BlockQ8_0) == 34 && sizeof(BlockQ4_0) == 18 && sizeof(BlockQ4_1) == 20);
static_assert(sizeof(BlockQ5_0) == 22 && sizeof(BlockQ5_1) == 24);
static_assert(sizeof(BlockQ4_K) == 144 && sizeof(BlockQ5_K) == 176 && sizeof(BlockQ6_K) == 210);

}  // namespace ropewalk::inline quant
