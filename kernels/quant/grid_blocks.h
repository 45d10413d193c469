// GGUF's IQ1, IQ2 and IQ3 blocks, which name entries of a code book. In each, a value is
// Scale(its group) times a signed code, and Eight(i) has the codes from 8 * i on, one in each byte.
#pragma once

#include <cstdint>

#include "kernels/numeric/half.h"

namespace ropewalk::inline quant {

struct Grids {
  uint64_t iq1[2048];  // 0x80 + 8 * level
  uint64_t iq2_xxs[256], iq2_xs[512], iq2_s[1024];
  uint32_t iq3_xxs[256], iq3_s[512];
  // A byte is 0xFF where its bit is set. Seven bits imply an eighth that makes their count even.
  uint64_t signs[256], even_signs[128];
};

// In host memory.
extern const Grids kGrids;

inline constexpr uint64_t kEightOnes = 0x0101010101010101;

// No magnitude is 0, so nothing carries from byte to byte.
constexpr uint64_t WithSigns(uint64_t magnitudes, uint64_t signs) {
  return (magnitudes ^ signs) + (signs & kEightOnes);
}

// An IQ1 value is its level plus or minus 1/8, so its code is eight times that.
constexpr uint64_t WithOffset(uint64_t entry, bool minus) {
  return (minus ? entry - kEightOnes : entry + kEightOnes) ^ (0x80 * kEightOnes);
}

constexpr int NibbleAt(const uint8_t* bytes, int i) { return bytes[i / 2] >> (i % 2 * 4) & 15; }
constexpr uint32_t Joined(const uint16_t (&halves)[2]) {
  return halves[0] | uint32_t{halves[1]} << 16;
}
// d * (2 * step + 1) * unit
constexpr float OddScale(uint16_t d, unsigned step, float unit) {
  return HalfToFloat(d) * static_cast<float>(2 * step + 1) * unit;
}

template <int kGroup>
struct GridBlock {
  static constexpr int kSize = 256;
  static constexpr int kGroupSize = kGroup;
  static constexpr bool kHasMin = false;
};

struct BlockIQ1_S : GridBlock<32> {
  uint16_t d;
  uint8_t entries[32];
  uint16_t groups[8];  // three more bits of each of four entries, three of scale, and the offset's
  constexpr float Scale(int g) const { return OddScale(d, groups[g] >> 12 & 7, 0.125F); }
  constexpr uint64_t Eight(int i, const Grids& grids) const {
    const int high = groups[i / 4] >> (i % 4 * 3) & 7;
    return WithOffset(grids.iq1[entries[i] | high << 8], groups[i / 4] >> 15 != 0);
  }
};

struct BlockIQ1_M : GridBlock<16> {
  uint8_t entries[32];
  uint8_t high[16];    // a nibble for each entry: three more bits, and the offset's
  uint16_t scales[4];  // four scales of three bits, and a nibble of d
  constexpr float Scale(int g) const {
    const int d =
        scales[0] >> 12 | scales[1] >> 12 << 4 | scales[2] >> 12 << 8 | (scales[3] & 0xF000);
    return OddScale(static_cast<uint16_t>(d), scales[g / 4] >> (g % 4 * 3) & 7, 0.125F);
  }
  constexpr uint64_t Eight(int i, const Grids& grids) const {
    const int nibble = NibbleAt(high, i);
    return WithOffset(grids.iq1[entries[i] | (nibble & 7) << 8], nibble >= 8);
  }
};

struct BlockIQ2_XXS : GridBlock<32> {
  uint16_t d;
  struct {
    uint8_t entries[4];
    uint16_t bits[2];  // seven signs for each entry, and the scale
  } groups[8];
  constexpr float Scale(int g) const { return OddScale(d, groups[g].bits[1] >> 12, 0.125F); }
  constexpr uint64_t Eight(int i, const Grids& grids) const {
    return WithSigns(grids.iq2_xxs[groups[i / 4].entries[i % 4]],
                     grids.even_signs[Joined(groups[i / 4].bits) >> (i % 4 * 7) & 127]);
  }
};

struct BlockIQ2_XS : GridBlock<16> {
  uint16_t d;
  uint16_t entries[32];  // nine bits, and seven signs
  uint8_t scales[8];
  constexpr float Scale(int g) const { return OddScale(d, NibbleAt(scales, g), 0.125F); }
  constexpr uint64_t Eight(int i, const Grids& grids) const {
    return WithSigns(grids.iq2_xs[entries[i] & 511], grids.even_signs[entries[i] >> 9]);
  }
};

struct BlockIQ2_S : GridBlock<16> {
  uint16_t d;
  uint8_t entries[32];
  uint8_t signs[32];
  uint8_t high[8];  // two more bits of each entry
  uint8_t scales[8];
  constexpr float Scale(int g) const { return OddScale(d, NibbleAt(scales, g), 0.125F); }
  constexpr uint64_t Eight(int i, const Grids& grids) const {
    const int entry = entries[i] | (high[i / 4] >> (i % 4 * 2) & 3) << 8;
    return WithSigns(grids.iq2_s[entry], grids.signs[signs[i]]);
  }
};

struct BlockIQ3_XXS : GridBlock<32> {
  uint16_t d;
  uint8_t entries[64];
  uint16_t bits[8][2];  // seven signs for each two entries, and the scale
  constexpr float Scale(int g) const { return OddScale(d, bits[g][1] >> 12, 0.25F); }
  constexpr uint64_t Eight(int i, const Grids& grids) const {
    const uint64_t upper = grids.iq3_xxs[entries[2 * i + 1]];
    return WithSigns(grids.iq3_xxs[entries[2 * i]] | upper << 32,
                     grids.even_signs[Joined(bits[i / 4]) >> (i % 4 * 7) & 127]);
  }
};

struct BlockIQ3_S : GridBlock<32> {
  uint16_t d;
  uint8_t entries[64];
  uint8_t high[8];  // one more bit of each entry
  uint8_t signs[32];
  uint8_t scales[4];
  constexpr float Scale(int g) const { return OddScale(d, NibbleAt(scales, g), 1); }
  constexpr uint64_t Eight(int i, const Grids& grids) const {
    const int two = high[i / 4] >> (i % 4 * 2);
    const uint64_t upper = grids.iq3_s[entries[2 * i + 1] | (two & 2) << 7];
    return WithSigns(grids.iq3_s[entries[2 * i] | (two & 1) << 8] | upper << 32,
                     grids.signs[signs[i]]);
  }
};

static_assert(sizeof(BlockIQ1_S) == 50 && sizeof(BlockIQ1_M) == 56);
static_assert(sizeof(BlockIQ2_XXS) == 66 && sizeof(BlockIQ2_XS) == 74 && sizeof(BlockIQ2_S) == 82);
static_assert(sizeof(BlockIQ3_XXS) == 98 && sizeof(BlockIQ3_S) == 110);

}  // namespace ropewalk::inline quant
