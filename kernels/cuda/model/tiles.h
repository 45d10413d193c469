// How the GPU holds weights: in tiles of 16 rows by 256 columns, already arranged as the
// tensor cores' fragments, so that a warp reads a tile with whole coalesced 16-byte loads.
//
// A lane has 32 fragment words of four codes in a tile: word f is register f % 4 of MmaBytes32 for
// block f / 4. Tiles lie [row tile][chunk of columns], and the edges are padded with zeros.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/cuda/common/warp.h"
#include "kernels/cuda/model/ops.h"
#include "kernels/quant/block_types.h"

namespace ropewalk::kernels::cuda::model {

inline constexpr int kTileTokens = 8;

// Each kind of scales has Put, which stores file block `index` of a row of the tile, and Load,
// whose result gives value = Scale(group) * (code - zero point) + Min(group).

struct PlainScales {
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = false;
  struct Row {
    Words4 d;
    RW_DEVICE float Scale(int group) const { return HalfAt(d.w, group); }
  };
  RW_DEVICE Row Load(int row) const { return {Load16(d[row])}; }
  void Put(const auto& block, int row, int index) { d[row][index] = block.d; }

  uint16_t d[kTileRows][kChunkBlocks];
};

struct ShiftedScales {
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = true;
  struct Row {
    Words4 d, m;
    RW_DEVICE float Scale(int group) const { return HalfAt(d.w, group); }
    RW_DEVICE float Min(int group) const { return HalfAt(m.w, group); }
  };
  RW_DEVICE Row Load(int row) const { return {Load16(d[row]), Load16(m[row])}; }
  void Put(const auto& block, int row, int index) {
    d[row][index] = block.d;
    m[row][index] = block.m;
  }

  uint16_t d[kTileRows][kChunkBlocks];
  uint16_t m[kTileRows][kChunkBlocks];
};

// The first 16 bytes of the file's block: d, dmin and GroupScales.
struct GroupedScales {
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = true;
  struct Row {
    float d, minus_dmin;
    uint32_t scales[2], mins[2];  // a byte for each group
    RW_DEVICE static float Byte(const uint32_t* words, int i) {
      return static_cast<float>(words[i / 4] >> (i % 4 * 8) & 0xFF);
    }
    RW_DEVICE float Scale(int group) const { return d * Byte(scales, group); }
    RW_DEVICE float Min(int group) const { return minus_dmin * Byte(mins, group); }
  };
  RW_DEVICE Row Load(int row) const {
    const Words4 h = Load16(&headers[row]);
    const auto upper = [](uint32_t nibbles, uint32_t tops) {
      return (nibbles & EachByte(0x0F)) | (tops >> 2 & EachByte(0x30));
    };
    return {HalfAt(h.w, 0),
            -HalfAt(h.w, 1),
            {h.w[1] & EachByte(63), upper(h.w[3], h.w[1])},
            {h.w[2] & EachByte(63), upper(h.w[3] >> 4, h.w[2])}};
  }
  void Put(const auto& block, int row, int) { std::memcpy(&headers[row], &block, sizeof(Words4)); }

  Words4 headers[kTileRows];
};

struct SignedByteScales {
  static constexpr int kGroupSize = 16;
  static constexpr bool kHasMin = false;
  struct Row {
    float d;
    Words4 scales;
    RW_DEVICE float Scale(int group) const {
      return d * static_cast<float>(static_cast<int8_t>(scales.w[group / 4] >> (group % 4 * 8)));
    }
  };
  RW_DEVICE Row Load(int row) const { return {FromHalf(d[row]), Load16(&scales[row])}; }
  void Put(const BlockQ6_K& block, int row, int) {
    d[row] = block.d;
    std::memcpy(&scales[row], block.scales, sizeof(Words4));
  }

  Words4 scales[kTileRows];
  uint16_t d[kTileRows];
};

// MXFP4's.
struct ExponentScales {
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = false;
  struct Row {
    uint32_t exponents[2];
    RW_DEVICE float Scale(int group) const {
      const auto exponent = static_cast<uint8_t>(exponents[group / 4] >> (group % 4 * 8));
      return BlockMXFP4{exponent, {}}.Scale(0);
    }
  };
  RW_DEVICE Row Load(int row) const { return rows[row]; }
  void Put(const BlockMXFP4& block, int row, int index) {
    rows[row].exponents[index / 4] |= uint32_t{block.exponent} << (index % 4 * 8);
  }

  Row rows[kTileRows];
};

// IQ4_XS's, which are the first 8 bytes of the file's block.
struct SixBitScales {
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = false;
  struct Row {
    uint32_t d_and_high, low;
    RW_DEVICE float Scale(int group) const {
      const uint32_t code = (low >> (4 * group) & 15) | (d_and_high >> (16 + 2 * group) & 3) << 4;
      return HalfAt(&d_and_high, 0) * static_cast<float>(static_cast<int>(code) - 32);
    }
  };
  RW_DEVICE Row Load(int row) const { return rows[row]; }
  void Put(const BlockIQ4_XS& block, int row, int) { std::memcpy(&rows[row], &block, sizeof(Row)); }

  Row rows[kTileRows];
};

// The levels of four codes, which lie side by side in the low 16 bits.
RW_DEVICE uint32_t LookUp(Levels levels, uint32_t codes) {
  const auto among = [&](uint64_t eight) {
    return __byte_perm(static_cast<uint32_t>(eight), static_cast<uint32_t>(eight >> 32), codes);
  };
  return __byte_perm(among(levels.low), among(levels.high), 0x3210 | (codes >> 1 & 0x4444));
}

// A lane's codes take kBits loads. Eight-bit codes are the fragment words themselves. Otherwise the
// first 16 words hold the low nibbles, and the rest hold the upper bits.
template <typename FileBlock, int kCodeBits, int kZero, typename ScaleKind>
struct Tile {
  using Block = FileBlock;
  using Scales = ScaleKind;
  static constexpr int kBits = kCodeBits;
  static constexpr int kUpperBits = kBits - 4;
  // Whether its codes stand for levels.
  static constexpr bool kLooksUp = CompactBlock<Block>;

  struct LaneCodes {
    Words4 loads[kBits];

    RW_DEVICE uint32_t Word(int i) const { return loads[i / 4].w[i % 4]; }

    // Four signed codes, less the zero point.
    RW_DEVICE uint32_t Fragment(int f) const {
      if constexpr (kBits == 8) return Word(f);
      if constexpr (kLooksUp) {
        return LookUp(std::is_same_v<Block, BlockMXFP4> ? Fp4Levels() : Iq4Levels(),
                      Word(f / 2) >> (f % 2 * 16));
      }
      uint32_t codes = Word(f / 2) >> (f % 2 * 4) & EachByte(15);
      if constexpr (kUpperBits > 0) {
        const int bit = f * kUpperBits;
        codes |= (Word(16 + bit / 8) >> (bit % 8) & EachByte((1 << kUpperBits) - 1)) << 4;
      }
      // Subtracts in each byte with no borrow from its neighbour.
      return kZero == 0 ? codes : (codes + EachByte(0x80 - kZero)) ^ EachByte(0x80);
    }
  };

  RW_DEVICE LaneCodes LoadCodes(int lane) const {
    LaneCodes mine;
    RW_UNROLL
    for (int i = 0; i < kBits; ++i) mine.loads[i] = Load16(&codes[i][lane]);
    return mine;
  }

  // The tile must start as zeros.
  void PutFragment(int lane, int f, uint32_t four_codes) {
    const auto word = [&](int i) -> uint32_t& { return codes[i / 4][lane].w[i % 4]; };
    if constexpr (kBits == 8) {
      word(f) = four_codes;
    } else if constexpr (kLooksUp) {
      for (int i = 0; i < 4; ++i)
        word(f / 2) |= (four_codes >> (8 * i) & 15) << (f % 2 * 16 + 4 * i);
    } else {
      word(f / 2) |= (four_codes & EachByte(15)) << (f % 2 * 4);
      if constexpr (kUpperBits > 0) {
        const int bit = f * kUpperBits;
        word(16 + bit / 8) |= (four_codes >> 4 & EachByte(3)) << (bit % 8);
      }
    }
  }

  Words4 codes[kBits][kWarp];
  Scales scales;
};

// Which lane and fragment word hold the four codes from a row and column of a tile.
RW_HOST_DEVICE constexpr int LaneOf(int row, int column) { return row % 8 * 4 + column % 16 / 4; }
RW_HOST_DEVICE constexpr int FragmentOf(int row, int column) { return column / 16 * 2 + row / 8; }

// The tile of each quantized block that has one. These are never defined.
Tile<BlockQ4_0, 4, 8, PlainScales> TileOf(BlockQ4_0*);
Tile<BlockQ5_0, 5, 16, PlainScales> TileOf(BlockQ5_0*);
Tile<BlockQ8_0, 8, 0, PlainScales> TileOf(BlockQ8_0*);
Tile<BlockQ4_1, 4, 0, ShiftedScales> TileOf(BlockQ4_1*);
Tile<BlockQ5_1, 5, 0, ShiftedScales> TileOf(BlockQ5_1*);
Tile<BlockQ4_K, 4, 0, GroupedScales> TileOf(BlockQ4_K*);
Tile<BlockQ5_K, 5, 0, GroupedScales> TileOf(BlockQ5_K*);
Tile<BlockQ6_K, 6, 32, SignedByteScales> TileOf(BlockQ6_K*);
Tile<BlockIQ4_NL, 4, 0, PlainScales> TileOf(BlockIQ4_NL*);
Tile<BlockIQ4_XS, 4, 0, SixBitScales> TileOf(BlockIQ4_XS*);
Tile<BlockMXFP4, 4, 0, ExponentScales> TileOf(BlockMXFP4*);

template <typename Block>
concept TiledBlock = requires(Block* block) { TileOf(block); };

template <typename Block>
using TileFor = decltype(TileOf(static_cast<Block*>(nullptr)));

// 256 activations of 8 tokens, as int8 blocks of 32. They lie [chunk of columns][token tile], so
// that a product finds a chunk's at fixed offsets.
struct ActivationTile {
  // [pair of blocks][lane]: b0 and b1 of the first block, then of the second.
  Words4 codes[kChunkBlocks / 2][kWarp];
  // [block][pair of tokens]: the two tokens' scales, then the sums of their values, as floats.
  Words4 scales[kChunkBlocks][kTileTokens / 2];
};

// Wide codes as halves. A step is the 16 columns of one MmaHalves, whose fragments these are.
inline constexpr int kChunkSteps = kChunkColumns / 16;

struct RoundedTile {
  // The lane, and then its word, that holds a row's pair of columns.
  static constexpr int LaneOf(int row, int column) { return row % 8 * 4 + column % 8 / 2; }
  static constexpr int WordOf(int row, int column) { return column % 16 / 8 * 2 + row / 8; }

  Words4 codes[kChunkSteps][kWarp];
  float scales[kTileRows];
};

struct RoundedActivationTile {
  // [pair of steps][lane]: b0 and b1 of the first step, then of the second.
  Words4 codes[kChunkSteps / 2][kWarp];
  float scales[kTileTokens];
};

// A prepared input has all its ActivationTiles first. A product may read one past the last.
constexpr int64_t RoundedTilesOffset(int tokens, int columns) {
  return int64_t{sizeof(ActivationTile)} *
         (int64_t{DivideUp(tokens, kTileTokens)} * DivideUp(columns, kChunkColumns) + 1);
}

// Other float weights lie [row tile][eight columns][row], so that threads with a row each read
// together. This is where the eight from `column` on start.
constexpr int64_t FloatIndex(int row, int column, int columns) {
  return (int64_t{row / kTileRows} * RoundUp(columns, 8) + column) * kTileRows +
         row % kTileRows * 8;
}

struct EightFloats {
  float values[8];
};

// `index` counts values, and is a multiple of 8.
template <DType kType>
RW_DEVICE EightFloats LoadEight(const void* base, int64_t index) {
  EightFloats out;
  if constexpr (kType == DType::kF32) {
    const float* from = static_cast<const float*>(base) + index;
    const Words4 words[2] = {Load16(from), Load16(from + 4)};
    RW_UNROLL
    for (int i = 0; i < 8; ++i) out.values[i] = __uint_as_float(words[i / 4].w[i % 4]);
  } else {
    const Words4 words = Load16(static_cast<const uint16_t*>(base) + index);
    RW_UNROLL
    for (int i = 0; i < 8; ++i) {
      out.values[i] = kType == DType::kF16 ? HalfAt(words.w, i)
                                           : __uint_as_float(words.w[i / 2] >> (i % 2 * 16) << 16);
    }
  }
  return out;
}

}  // namespace ropewalk::kernels::cuda::model
