// Unpacks every quantized type to one common form: a byte for each code, and a float scale and
// minimum for each group of codes.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/vectors.h"
#include "kernels/cpu/simd_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::HWY_NAMESPACE {

// One chunk of a band: value = scale * (code - Unit::kZero) + min.
struct alignas(64) ChunkScales {
  float scales[2 * kChunkBlocks][kBandRows];
  float mins[kChunkBlocks][kBandRows];
};

HWY_INLINE Words LoadPlane(const Plane& plane, int row) { return hn::LoadU(kU32, plane + row); }

HWY_INLINE Words MaskBytes(Words words, uint32_t mask) {
  return hn::And(words, hn::Set(kU32, EachByte(mask)));
}

// `bits` is a constant once the caller's loop is unrolled. A negative one shifts left.
HWY_INLINE Words ShiftDown(Words words, int bits) {
  if (bits == 0) return words;
  return bits > 0 ? hn::ShiftRightSame(words, bits) : hn::ShiftLeftSame(words, -bits);
}

// Each gives one step's codes for a vector of rows, from `row` of the panel on.

HWY_INLINE Words Nibbles(const Plane (&low)[4], int step, int row) {
  return MaskBytes(ShiftDown(LoadPlane(low[step / 2], row), step % 2 * 4), 0x0F);
}

HWY_INLINE Words UnpackStep(const FourBitCodes& codes, int step, int row) {
  return Nibbles(codes.low, step, row);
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

HWY_INLINE Floats LoadHalves(const Halves& halves, int row) {
  return LoadAs<DType::kF16>(halves + row % kPanelRows);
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
  const auto put = [&](int i, Words field) RW_INLINE_LAMBDA {
    const Floats value = hn::ConvertTo(kF32, hn::BitCast(kI32, field));
    if (i < 8) return hn::Store(hn::Mul(d, value), kF32, &out.scales[i][row]);
    hn::Store(hn::Mul(minus_dmin, value), kF32, &out.mins[i - 8][row]);
  };
  Words last = hn::Zero(kU32);
  RW_UNROLL
  for (int p = 0; p < 3; ++p) {
    const Words word = LoadPlane(unit.six_bit_fields[p], row % kPanelRows);
    RW_UNROLL
    for (int i = 0; i < 5; ++i) {
      put(5 * p + i, hn::And(ShiftDown(word, 6 * i), hn::Set(kU32, 63)));
    }
    last = hn::Or(last, ShiftDown(ShiftDown(word, 30), -2 * p));
  }
  put(15, last);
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

  HWY_INLINE Words Codes(int block, int step, int row) const {
    return hn::Load(kU32, &words[block][step][row]);
  }

  uint32_t words[kChunkBlocks][8][kBandRows];
};

}  // namespace ropewalk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
