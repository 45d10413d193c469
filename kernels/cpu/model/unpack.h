// Unpacks every quantized type to one common form: a byte for each code, and a float scale and
// minimum for each group of codes.
#pragma once

#include <cstdint>

#include "kernels/cpu/model/bit_fields.h"
#include "kernels/cpu/model/grid_codes.h"
#include "kernels/cpu/simd/table.h"
#include "kernels/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

// One chunk of a band: value = scale * (code - Unit::kZero) + min.
struct alignas(64) ChunkScales {
  float scales[2 * kChunkBlocks][kBandRows];
  float mins[2 * kChunkBlocks][kBandRows];
  float offsets[2 * kChunkBlocks][kBandRows];  // for a product with many tokens: each OffsetOf
};

// Each gives one step's codes for a vector of rows, from `row` of the panel on.

HWY_INLINE Words Nibbles(const Plane (&low)[4], int step, int row) {
  return MaskBytes(ShiftDown(LoadPlane(low[step / 2], row), step % 2 * 4), 0x0F);
}

HWY_INLINE Words UnpackStep(const FourBitCodes& codes, int step, int row) {
  return Nibbles(codes.low, step, row);
}

HWY_INLINE Words UnpackStep(const Iq4Codes& codes, int step, int row) {
  return LookUp(Iq4Levels(), Nibbles(codes.low, step, row));
}

HWY_INLINE Words UnpackStep(const Fp4Codes& codes, int step, int row) {
  constexpr uint64_t kSixteens = 16 * kEightOnes;
  constexpr Levels kRaised = {kSixteens + Fp4Levels().low, kSixteens - Fp4Levels().low};
  return LookUp(kRaised, Nibbles(codes.low, step, row));
}

HWY_INLINE Words Pairs(const Plane (&low)[2], int step, int row) {
  return MaskBytes(ShiftDown(LoadPlane(low[step / 4], row), step % 4 * 2), 0x03);
}

HWY_INLINE Words UnpackStep(const TwoBitCodes& codes, int step, int row) {
  return Pairs(codes.low, step, row);
}

HWY_INLINE Words UnpackStep(const ThreeBitCodes& codes, int step, int row) {
  const Words third = MaskBytes(ShiftDown(LoadPlane(codes.high, row), step - 2), 0x04);
  return hn::Add(hn::Or(Pairs(codes.low, step, row), third), hn::Set(kU32, EachByte(32 - 4)));
}

HWY_INLINE Words UnpackStep(const FiveBitCodes& codes, int step, int row) {
  const Words fifth = MaskBytes(ShiftDown(LoadPlane(codes.high, row), step - 4), 0x10);
  return hn::Or(Nibbles(codes.low, step, row), fifth);
}

HWY_INLINE Words UnpackStep(const SixBitCodes& codes, int step, int row) {
  const auto& planes = codes.planes[step / 4];
  if (step % 4 < 3) return MaskBytes(LoadPlane(planes[step % 4], row), 0x3F);
  Words joined = hn::Zero(kU32);
  RW_UNROLL
  for (int p = 0; p < 3; ++p) {
    joined = hn::Or(joined, ShiftDown(MaskBytes(LoadPlane(planes[p], row), 0xC0), 6 - 2 * p));
  }
  return joined;
}

HWY_INLINE Words UnpackStep(const EightBitCodes& codes, int step, int row) {
  return LoadPlane(codes.planes[step], row);
}

// Each unpacks a unit's scales for a vector of rows, from `row` of the band on. The unit starts at
// `block` of the chunk.

// Calls put(index, field) for each of the 16.
template <typename Put>
HWY_INLINE void ForEachSixBitField(const Plane (&planes)[3], int row, const Put& put) {
  Words last = hn::Zero(kU32);
  RW_UNROLL
  for (int p = 0; p < 3; ++p) {
    const Words word = LoadPlane(planes[p], row % kPanelRows);
    RW_UNROLL
    for (int i = 0; i < 5; ++i) put(5 * p + i, Field(word, 6 * i, 6));
    last = hn::Or(last, ShiftDown(ShiftDown(word, 30), -2 * p));
  }
  put(15, last);
}

template <typename Block, typename Codes, int kZero>
HWY_INLINE void UnpackScales(const ScaledUnit<Block, Codes, kZero>& unit, int block, int row,
                             ChunkScales& out) {
  hn::Store(LoadHalves(unit.d, row), kF32, &out.scales[block][row]);
}

template <typename Block, typename Codes>
HWY_INLINE void UnpackScales(const ShiftedUnit<Block, Codes>& unit, int block, int row,
                             ChunkScales& out) {
  hn::Store(LoadHalves(unit.d, row), kF32, &out.scales[block][row]);
  hn::Store(LoadHalves(unit.m, row), kF32, &out.mins[block][row]);
}

template <typename Block, typename Codes>
HWY_INLINE void UnpackScales(const GroupedUnit<Block, Codes>& unit, int /*block*/, int row,
                             ChunkScales& out) {
  const Floats d = LoadHalves(unit.d, row);
  const Floats minus_dmin = hn::Neg(LoadHalves(unit.dmin, row));
  ForEachSixBitField(unit.six_bit_fields, row, [&](int i, Words field) RW_INLINE_LAMBDA {
    if (i < 8) return hn::Store(Times(d, field), kF32, &out.scales[i][row]);
    hn::Store(Times(minus_dmin, field), kF32, &out.mins[i - 8][row]);
  });
}

HWY_INLINE void UnpackScales(const UnitQ2_K& unit, int /*block*/, int row, ChunkScales& out) {
  const Floats d = LoadHalves(unit.d, row);
  const Floats minus_dmin = hn::Neg(LoadHalves(unit.dmin, row));
  RW_UNROLL
  for (int g = 0; g < 16; ++g) {
    const Words both = LoadWidened(unit.scales[g], row);
    hn::Store(Times(d, Field(both, 0, 4)), kF32, &out.scales[g][row]);
    hn::Store(Times(minus_dmin, ShiftDown(both, 4)), kF32, &out.mins[g][row]);
  }
}

HWY_INLINE void UnpackScales(const UnitQ3_K& unit, int /*block*/, int row, ChunkScales& out) {
  const Floats d = LoadHalves(unit.d, row);
  ForEachSixBitField(unit.six_bit_fields, row, [&](int g, Words field) RW_INLINE_LAMBDA {
    hn::Store(Times(d, field, 32), kF32, &out.scales[g][row]);
  });
}

HWY_INLINE void UnpackScales(const UnitIQ4_XS& unit, int /*block*/, int row, ChunkScales& out) {
  const Floats d = LoadHalves(unit.d, row);
  const Words low = LoadPlane(unit.scales_low, row % kPanelRows);
  const Words high = LoadWidened(unit.scales_high, row);
  RW_UNROLL
  for (int g = 0; g < 8; ++g) {
    const Words code = hn::Or(Field(low, 4 * g, 4), hn::ShiftLeft<4>(Field(high, 2 * g, 2)));
    hn::Store(Times(d, code, 32), kF32, &out.scales[g][row]);
  }
}

HWY_INLINE void UnpackScales(const UnitMXFP4& unit, int block, int row, ChunkScales& out) {
  const Ints exponent = hn::BitCast(kI32, LoadWidened(unit.exponents, row));
  const Ints one = hn::Set(kI32, 1);
  // The first is the larger only for the two subnormal scales.
  const Ints bits =
      hn::Max(hn::ShiftLeft<21>(hn::Add(exponent, one)), hn::ShiftLeft<23>(hn::Sub(exponent, one)));
  hn::Store(hn::BitCast(kF32, bits), kF32, &out.scales[block][row]);
}

template <typename Block>
HWY_INLINE void UnpackScales(const GridUnit<Block>& unit, int /*block*/, int row,
                             ChunkScales& out) {
  const GridReader<Block> reader = {{unit, row}};
  RW_UNROLL
  for (int g = 0; g < Block::kSize / Block::kGroupSize; ++g) {
    hn::Store(reader.Scale(g), kF32, &out.scales[g][row]);
  }
}

HWY_INLINE void UnpackScales(const UnitQ6_K& unit, int /*block*/, int row, ChunkScales& out) {
  const Floats d = LoadHalves(unit.d, row);
  const hn::Rebind<int8_t, decltype(kI32)> bytes;
  RW_UNROLL
  for (int g = 0; g < 16; ++g) {
    const Ints scale = hn::PromoteTo(kI32, hn::LoadU(bytes, &unit.scales[g][row % kPanelRows]));
    hn::Store(hn::Mul(d, hn::ConvertTo(kF32, scale)), kF32, &out.scales[g][row]);
  }
}

// Up to kChunkBlocks blocks of a band, as they lie in its two panels.
template <typename Unit>
struct PackedChunk {
  static constexpr int kUnitBlocks = Unit::Block::kSize / 32;
  static constexpr int kBytes = sizeof(Unit) * kChunkBlocks / kUnitBlocks;  // in each panel

  PackedChunk(const Matrix& matrix, int band)
      : panels{reinterpret_cast<const Unit*>(Panel(matrix, band, 0)),
               reinterpret_cast<const Unit*>(Panel(matrix, band, 1))},
        blocks_left(matrix.columns / 32) {}

  int blocks() const { return HWY_MIN(blocks_left, kChunkBlocks); }
  int bytes() const { return blocks() / kUnitBlocks * sizeof(Unit); }

  void Advance() {
    for (const Unit*& panel : panels) panel += blocks() / kUnitBlocks;
    blocks_left -= blocks();
  }

  HWY_INLINE Words Codes(int block, int step, int row) const {
    const Unit* units = panels[row / kPanelRows];
    const auto& codes = kUnitBlocks == 1 ? units[block].codes[0] : units->codes[block];
    return UnpackStep(codes, step, row % kPanelRows);
  }

  HWY_INLINE void UnpackScalesTo(ChunkScales& out) const {
    for (int u = 0; u < blocks() / kUnitBlocks; ++u) {
      RW_UNROLL
      for (int row = 0; row < kBandRows; row += kLanes) {
        UnpackScales(panels[row / kPanelRows][u], u, row, out);
      }
    }
  }

  const Unit* panels[2];
  int blocks_left;
};

// A chunk's codes, unpacked once for many tokens.
struct alignas(64) UnpackedCodes {
  template <typename Unit>
  HWY_INLINE void Fill(const PackedChunk<Unit>& chunk) {
    for (int block = 0; block < chunk.blocks(); ++block) {
      RW_UNROLL
      for (int row = 0; row < kBandRows; row += kLanes) {
        RW_UNROLL
        for (int step = 0; step < 8; ++step) {
          hn::Store(chunk.Codes(block, step, row), kU32, &words[block][step][row]);
        }
      }
    }
  }

  template <typename Block>
  HWY_INLINE void Fill(const PackedChunk<GridUnit<Block>>& chunk) {
    for (int half = 0; half < 2; ++half)
      UnpackGridCodes(*chunk.panels[half], half * kPanelRows, words);
  }

  HWY_INLINE Words Codes(int block, int step, int row) const {
    return hn::Load(kU32, &words[block][step][row]);
  }

  uint32_t words[kChunkBlocks][8][kBandRows];
};

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
