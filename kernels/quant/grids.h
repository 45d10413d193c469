// Expands the code books of the IQ weight types, at compile time. It is slow to compile, so each
// backend includes it once.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/quant/grid_blocks.h"

namespace ropewalk::inline quant {

#include "kernels/quant/grids.inc"

// Each value becomes a byte: level * factor + bias.
template <typename Word, size_t kEntries, size_t kLevels>
constexpr void Expand(const uint16_t (&entries)[kEntries], const int (&levels)[kLevels],
                      Word (&out)[kEntries], int factor = 1, int bias = 0) {
  for (size_t i = 0; i < kEntries; ++i) {
    size_t digits = entries[i];
    for (size_t byte = 0; byte < sizeof(Word); ++byte, digits /= kLevels) {
      out[i] |= static_cast<Word>(levels[digits % kLevels] * factor + bias) << (8 * byte);
    }
  }
}

constexpr Grids Make() {
  Grids grids = {};
  Expand(kIq1Entries, kIq1Levels, grids.iq1, 8, 0x80);
  Expand(kIq2XxsEntries, kIq2XxsLevels, grids.iq2_xxs);
  Expand(kIq2XsEntries, kIq2XsLevels, grids.iq2_xs);
  Expand(kIq2SEntries, kIq2SLevels, grids.iq2_s);
  Expand(kIq3XxsEntries, kIq3XxsLevels, grids.iq3_xxs);
  Expand(kIq3SEntries, kIq3SLevels, grids.iq3_s);
  for (int bits = 0; bits < 256; ++bits) {
    for (int i = 0; i < 8; ++i) grids.signs[bits] |= uint64_t{(bits >> i & 1) * 0xFFU} << (8 * i);
  }
  for (unsigned bits = 0; bits < 128; ++bits) {
    grids.even_signs[bits] = grids.signs[bits | std::popcount(bits) % 2 << 7];
  }
  return grids;
}

inline constexpr Grids kExpanded = Make();

}  // namespace ropewalk::inline quant
