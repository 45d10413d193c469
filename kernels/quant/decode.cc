#include <cstring>
#include <iterator>

#include "kernels/numeric/half.h"
#include "kernels/quant/block_types.h"
#include "kernels/quant/codec.h"

namespace ropewalk::inline quant {
namespace {

// Unrolled, so that the index arithmetic in Code folds away.
template <int kCount, typename Block, typename Function>
void MapCodes(const Block& block, int first, float* out, const Function& function) {
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) out[first + i] = function(block.Code(first + i));
}

template <int kCount, typename Block>
void DecodeCentered(const Block& block, int first, float scale, int center, float* out) {
  MapCodes<kCount>(block, first, out,
                   [=](int code) { return scale * static_cast<float>(code - center); });
}

template <typename Block>
void DecodeShifted(const Block& block, int first, float scale, float offset, float* out) {
  MapCodes<32>(block, first, out,
               [=](int code) { return scale * static_cast<float>(code) + offset; });
}

template <typename Block>
void DecodeGroups(const Block& block, float* out) {
  const float d = HalfToFloat(block.d);
  const float dmin = HalfToFloat(block.dmin);
#pragma GCC unroll 8
  for (int g = 0; g < 8; ++g) {
    DecodeShifted(block, 32 * g, d * block.groups.Scale(g), -(dmin * block.groups.Min(g)), out);
  }
}

void Decode(const BlockF32& block, float* out) { *out = block.value; }
void Decode(const BlockF16& block, float* out) { *out = HalfToFloat(block.bits); }
void Decode(const BlockBF16& block, float* out) { *out = BFloatToFloat(block.bits); }

void Decode(const BlockQ8_0& block, float* out) {
  DecodeCentered<32>(block, 0, HalfToFloat(block.d), 0, out);
}

void Decode(const BlockQ4_0& block, float* out) {
  DecodeCentered<32>(block, 0, HalfToFloat(block.d), 8, out);
}

void Decode(const BlockQ5_0& block, float* out) {
  DecodeCentered<32>(block, 0, HalfToFloat(block.d), 16, out);
}

void Decode(const BlockQ4_1& block, float* out) {
  DecodeShifted(block, 0, HalfToFloat(block.d), HalfToFloat(block.m), out);
}

void Decode(const BlockQ5_1& block, float* out) {
  DecodeShifted(block, 0, HalfToFloat(block.d), HalfToFloat(block.m), out);
}

void Decode(const BlockQ4_K& block, float* out) { DecodeGroups(block, out); }
void Decode(const BlockQ5_K& block, float* out) { DecodeGroups(block, out); }

void Decode(const BlockQ6_K& block, float* out) {
  const float d = HalfToFloat(block.d);
#pragma GCC unroll 16
  for (int g = 0; g < 16; ++g) DecodeCentered<16>(block, 16 * g, d * block.scales[g], 32, out);
}

template <CompactBlock Block>
void Decode(const Block& block, float* out) {
  for (int first = 0; first < Block::kSize; first += 4) {
    const int group = first / Block::kGroupSize;
    const uint32_t four = FourValues(block, first, kGrids);
    for (int i = 0; i < 4; ++i) {
      out[first + i] = block.Scale(group) * static_cast<float>(static_cast<int8_t>(four >> 8 * i));
      if constexpr (Block::kHasMin) out[first + i] += block.Min(group);
    }
  }
}

}  // namespace

void DecodeValues(DType type, const std::byte* bytes, std::span<float> values) {
  VisitBlock(type, [&]<typename Block>(Block*) {
    Block block;
    for (size_t i = 0; i < values.size() / Block::kSize; ++i) {
      std::memcpy(&block, bytes + i * sizeof(Block), sizeof(Block));
      Decode(block, &values[i * Block::kSize]);
    }
  });
}

WideChunk RoundHalves(DType type, const std::byte* bytes, int count) {
  uint16_t halves[kChunkColumns] = {};
  std::memcpy(halves, bytes, count * sizeof(halves[0]));
  float values[kChunkColumns];
  for (int i = 0; i < kChunkColumns; ++i) {
    values[i] = type == DType::kF16 ? HalfToFloat(halves[i]) : BFloatToFloat(halves[i]);
  }
  float squares[kShortSumLanes] = {};
  for (const float* run = values; run < std::end(values); run += kShortSumLanes) {
    for (int i = 0; i < kShortSumLanes; ++i) squares[i] += run[i] * run[i];
  }
  const CodeScale scale = ScaleToLength(AddInPairs<kShortSumLanes>(squares));
  WideChunk chunk;
  chunk.scale = scale.scale;
  for (int i = 0; i < kChunkColumns; ++i) {
    chunk.codes[i] = static_cast<int16_t>(NearestWideCode(values[i], scale.inverse));
  }
  return chunk;
}

}  // namespace ropewalk::inline quant
