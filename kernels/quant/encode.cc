#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/numeric/half.h"
#include "kernels/quant/block_types.h"
#include "kernels/quant/codec.h"
#include "kernels/quant/scale_search.h"

namespace ropewalk::inline quant {
namespace {

// NaN becomes `low`.
float Clamp(float value, float low, float high) {
  return value > low ? std::min(value, high) : low;
}

uint16_t ScaleToHalf(float scale) { return FloatToHalf(Clamp(scale, -65504, 65504)); }

// The n for which `value` lies between n and n + 1 units, keeping both within the range.
int MultipleBelow(float value, float unit, int lowest, int highest) {
  if (unit == 0) return 0;
  return static_cast<int>(std::floor(Clamp(value / unit, lowest, highest - 1)));
}

int IndexOfLeast(std::span<const float> errors) {
  return static_cast<int>(std::ranges::min_element(errors) - errors.begin());
}

template <typename Block>
constexpr bool kHasHighBits = requires(Block block) { block.high; };

template <typename Block>
constexpr int kLevels = kHasHighBits<Block> ? 32 : 16;

// The first of the 32 values that is furthest from zero.
float Peak(const float* values) {
  return *std::ranges::max_element(values, values + 32, {}, [](float x) { return std::abs(x); });
}

// Q4_0, Q4_1, Q5_0 and Q5_1, like Q8_0, have one customary rounding, which every tool reproduces.
// A search lowers their error by 6%, but moves a small model's perplexity by over 1% either way.
template <typename Block>
  requires(Block::kSize == 32)
void Encode(const float* values, const float* /*importance*/, Block& block) {
  constexpr int kHighest = kLevels<Block> - 1;
  LevelRange levels;
  int center = 0;
  if constexpr (requires { block.m; }) {
    const auto [low, high] = std::ranges::minmax(std::span(values, 32));
    levels = {(high - low) / kHighest, low};
    block.m = ScaleToHalf(low);
  } else {
    center = kLevels<Block> / 2;
    levels.scale = Peak(values) / -center;
  }
  block.d = ScaleToHalf(levels.scale);
  const float inverse = Inverse(levels.scale);
  int codes[32];
  for (int i = 0; i < 32; ++i) {
    const float position = (values[i] - levels.offset) * inverse + (center + 0.5F);
    codes[i] = static_cast<int>(Clamp(position, 0, kHighest));
  }
  for (int i = 0; i < 16; ++i) block.low[i] = (codes[i] & 15) | (codes[i + 16] & 15) << 4;
  if constexpr (kHasHighBits<Block>) {
    for (int i = 0; i < 32; ++i) block.high[i / 8] |= (codes[i] >> 4) << (i % 8);
  }
}

void Encode(const float* values, const float* /*importance*/, BlockQ8_0& block) {
  const float scale = std::abs(Peak(values)) / 127;
  block.d = ScaleToHalf(scale);
  const float inverse = Inverse(scale);
  for (int i = 0; i < 32; ++i) {
    // Halves round away from zero; in double the addition is exact.
    const double position = Clamp(values[i] * inverse, -127, 127);
    block.codes[i] = static_cast<int8_t>(position + std::copysign(0.5, position));
  }
}

void SetGroup(GroupScales& groups, int g, int scale, int min) {
  if (g < 4) {
    groups.bytes[g] |= scale;
    groups.bytes[g + 4] |= min;
  } else {
    groups.bytes[g + 4] = (scale & 15) | (min & 15) << 4;
    groups.bytes[g - 4] |= (scale >> 4) << 6;
    groups.bytes[g] |= (min >> 4) << 6;
  }
}

// With few levels, plain least squares clips the largest weights, which a model misses most.
std::array<float, 256> FavourLargeValues(const float* values, const float* importance) {
  std::array<float, 256> favoured;
  for (int first = 0; first < 256; first += 32) {
    const float* group = values + first;
    const float rms = std::sqrt(std::inner_product(group, group + 32, group, 0.0F) / 32);
    for (int i = first; i < first + 32; ++i)
      favoured[i] = importance[i] * (rms + std::abs(values[i]));
  }
  return favoured;
}

// Q4_K and Q5_K: fit each group freely, then move it to the best 6-bit scale and minimum nearby.
template <typename Block>
  requires(Block::kSize == 256)
void Encode(const float* values, const float* importance, Block& block) {
  const std::array<float, 256> favoured = FavourLargeValues(values, importance);
  const auto group = [&](int g) {
    return ScaleSearch<32>(values + 32 * g, &favoured[32 * g], 0, kLevels<Block> - 1);
  };
  std::array<LevelRange, 8> fits;
  for (int g = 0; g < 8; ++g) fits[g] = group(g).FitShifted();
  block.d = ScaleToHalf(std::ranges::max(fits, {}, &LevelRange::scale).scale / 63);
  block.dmin = ScaleToHalf(-std::ranges::min(fits, {}, &LevelRange::offset).offset / 63);
  const float d = HalfToFloat(block.d);
  const float dmin = HalfToFloat(block.dmin);

  for (int g = 0; g < 8; ++g) {
    const ScaleSearch<32> search = group(g);
    const int scale = MultipleBelow(fits[g].scale, d, 0, 63);
    const int min = MultipleBelow(-fits[g].offset, dmin, 0, 63);
    const auto corner = [&](int c) {
      return LevelRange{d * (scale + (c >> 1)), -dmin * (min + (c & 1))};
    };
    std::array<float, 4> errors;
    for (int c = 0; c < 4; ++c) errors[c] = search.Error(corner(c));
    const int best = IndexOfLeast(errors);
    SetGroup(block.groups, g, scale + (best >> 1), min + (best & 1));
    int codes[32];
    search.Assign(corner(best), codes);
    for (int i = 0; i < 32; ++i) {
      block.low[g / 2 * 32 + i] |= (codes[i] & 15) << (g % 2 * 4);
      if constexpr (kHasHighBits<Block>) block.high[i] |= (codes[i] >> 4) << g;
    }
  }
}

void Encode(const float* values, const float* importance, BlockQ6_K& block) {
  const auto group = [=](int g) {
    return ScaleSearch<16>(values + 16 * g, importance + 16 * g, -32, 31);
  };
  std::array<float, 16> fits;
  for (int g = 0; g < 16; ++g) fits[g] = group(g).FitCentered().scale;
  block.d = ScaleToHalf(std::ranges::max(fits, {}, [](float x) { return std::abs(x); }) / -128);
  const float d = HalfToFloat(block.d);

  for (int g = 0; g < 16; ++g) {
    const ScaleSearch<16> search = group(g);
    // Rounding the scale moves the outer levels by much of a step, so several are tried.
    std::array<float, 8> errors;
    const int first = std::clamp(MultipleBelow(fits[g], d, -128, 127) - 3, -128, 120);
    for (int i = 0; i < 8; ++i) errors[i] = search.Error({d * (first + i), 0});
    const int scale = first + IndexOfLeast(errors);
    block.scales[g] = static_cast<int8_t>(scale);
    int codes[16];
    search.Assign({d * scale, 0}, codes);
    const int half = g / 8;
    const int quarter = g % 8 / 2;
    for (int i = 0; i < 16; ++i) {
      block.low[half * 64 + g % 4 * 16 + i] |= (codes[i] & 15) << (quarter / 2 * 4);
      block.high[half * 32 + g % 2 * 16 + i] |= (codes[i] >> 4) << (quarter * 2);
    }
  }
}

void Encode(const float* value, const float* /*importance*/, BlockF32& block) {
  block.value = *value;
}
void Encode(const float* value, const float* /*importance*/, BlockF16& block) {
  block.bits = FloatToHalf(*value);
}
void Encode(const float* value, const float* /*importance*/, BlockBF16& block) {
  block.bits = FloatToBFloat(*value);
}

template <typename Block>
void EncodeBlocks(std::span<const float> values, std::byte* bytes,
                  std::span<const float> importance) {
  std::array<float, Block::kSize> equal;
  equal.fill(1);
  const std::span<const float> columns = importance.empty() ? equal : importance;
  for (size_t i = 0; i < values.size() / Block::kSize; ++i) {
    Block block = {};
    Encode(&values[i * Block::kSize], &columns[i * Block::kSize % columns.size()], block);
    std::memcpy(bytes + i * sizeof(Block), &block, sizeof(Block));
  }
}

}  // namespace

void EncodeValues(DType type, std::span<const float> values, std::byte* bytes,
                  std::span<const float> importance) {
  VisitBlock(type, [&]<typename Block>(Block*) {
    if constexpr (!CompactBlock<Block>) EncodeBlocks<Block>(values, bytes, importance);
  });
}

}  // namespace ropewalk::inline quant
