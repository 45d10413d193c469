#include "kernels/cpu/simd/panels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/quant/codec.h"

namespace ropewalk::kernels::cpu::simd {
namespace {

// The eight steps of one row's block, with a code in each byte.
using Steps = const uint32_t*;

void PutNibbles(Steps steps, int row, Plane (&low)[4]) {
  for (int p = 0; p < 4; ++p) {
    low[p][row] = (steps[2 * p] & EachByte(15)) | (steps[2 * p + 1] & EachByte(15)) << 4;
  }
}

void PutPairs(Steps steps, int row, Plane (&low)[2]) {
  for (int p = 0; p < 2; ++p) {
    uint32_t word = 0;
    for (int s = 0; s < 4; ++s) word |= (steps[4 * p + s] & EachByte(3)) << (2 * s);
    low[p][row] = word;
  }
}

uint32_t BitOfEachStep(Steps steps, int bit) {
  uint32_t word = 0;
  for (int s = 0; s < 8; ++s) word |= (steps[s] >> bit & EachByte(1)) << s;
  return word;
}

void PutCodes(Steps steps, int row, TwoBitCodes& out) { PutPairs(steps, row, out.low); }

void PutCodes(Steps steps, int row, ThreeBitCodes& out) {
  PutPairs(steps, row, out.low);
  out.high[row] = BitOfEachStep(steps, 2);
}

void PutCodes(Steps steps, int row, FourBitCodes& out) { PutNibbles(steps, row, out.low); }

void PutCodes(Steps steps, int row, FiveBitCodes& out) {
  PutNibbles(steps, row, out.low);
  out.high[row] = BitOfEachStep(steps, 4);
}

void PutCodes(Steps steps, int row, SixBitCodes& out) {
  for (int half = 0; half < 2; ++half) {
    const uint32_t* words = steps + 4 * half;
    for (int p = 0; p < 3; ++p) {
      out.planes[half][p][row] = words[p] | (words[3] >> (2 * p) & EachByte(3)) << 6;
    }
  }
}

void PutCodes(Steps steps, int row, EightBitCodes& out) {
  for (int s = 0; s < 8; ++s) out.planes[s][row] = steps[s];
}

template <typename Field>
void PutSixBitFields(int row, Plane (&planes)[3], const Field& field) {
  RW_UNROLL
  for (int p = 0; p < 3; ++p) {
    uint32_t word = field(15) >> (2 * p) << 30;
    RW_UNROLL
    for (int i = 0; i < 5; ++i) word |= field(5 * p + i) << (6 * i);
    planes[p][row] = word;
  }
}

template <typename Block, typename Codes, int kZero>
void PutScales(const Block& block, int row, ScaledUnit<Block, Codes, kZero>& unit) {
  unit.d[row] = block.d;
}

template <typename Block, typename Codes>
void PutScales(const Block& block, int row, ShiftedUnit<Block, Codes>& unit) {
  unit.d[row] = block.d;
  unit.m[row] = block.m;
}

template <typename Block, typename Codes>
void PutScales(const Block& block, int row, GroupedUnit<Block, Codes>& unit) {
  unit.d[row] = block.d;
  unit.dmin[row] = block.dmin;
  PutSixBitFields(row, unit.six_bit_fields, [&](int i) -> uint32_t {
    return i < 8 ? block.groups.Scale(i) : block.groups.Min(i - 8);
  });
}

void PutScales(const BlockQ2_K& block, int row, UnitQ2_K& unit) {
  unit.d[row] = block.d;
  unit.dmin[row] = block.dmin;
  for (int g = 0; g < 16; ++g) unit.scales[g][row] = block.scales[g];
}

void PutScales(const BlockQ3_K& block, int row, UnitQ3_K& unit) {
  unit.d[row] = block.d;
  PutSixBitFields(row, unit.six_bit_fields, [&](int g) -> uint32_t { return block.ScaleCode(g); });
}

void PutScales(const BlockIQ4_XS& block, int row, UnitIQ4_XS& unit) {
  unit.d[row] = block.d;
  unit.scales_high[row] = block.scales_high;
  std::memcpy(&unit.scales_low[row], block.scales_low, sizeof(block.scales_low));
}

void PutScales(const BlockMXFP4& block, int row, UnitMXFP4& unit) {
  unit.exponents[row] = block.exponent;
}

void PutScales(const BlockQ6_K& block, int row, UnitQ6_K& unit) {
  unit.d[row] = block.d;
  for (int g = 0; g < 16; ++g) unit.scales[g][row] = block.scales[g];
}

template <typename Unit>
void PackUnits(const std::byte* rows, int row_count, int columns, Unit* units) {
  using Block = typename Unit::Block;
  const int row_blocks = columns / Block::kSize;
  for (int u = 0; u < row_blocks; ++u) {
    for (int row = 0; row < row_count; ++row) {
      const Block& block = reinterpret_cast<const Block*>(rows)[row * row_blocks + u];
      if constexpr (kIsGridUnit<Unit>) {
        const auto halves = std::bit_cast<std::array<uint16_t, sizeof(Block) / 2>>(block);
        for (size_t i = 0; i < halves.size(); ++i) units[u].halves[i][row] = halves[i];
      } else {
        PutScales(block, row, units[u]);
        uint32_t words[Block::kSize / 4];
        ReadCodes(block, words);
        for (int b = 0; b < Block::kSize / 32; ++b) PutCodes(words + 8 * b, row, units[u].codes[b]);
      }
    }
  }
}

template <typename Bits>
void Transpose(const std::byte* rows, int row_count, int64_t columns, std::byte* panel) {
  const auto* from = reinterpret_cast<const Bits*>(rows);
  auto* to = reinterpret_cast<Bits*>(panel);
  for (int64_t column = 0; column < columns; ++column) {
    for (int row = 0; row < row_count; ++row) {
      to[column * kPanelRows + row] = from[row * columns + column];
    }
  }
}

void PackRounded(const Matrix& matrix, const std::byte* rows, int row_count, std::byte* panel) {
  for (int first = 0; first < matrix.columns; first += kChunkColumns) {
    auto* unit = reinterpret_cast<RoundedUnit*>(panel) + first / kChunkColumns;
    const int count = std::min(kChunkColumns, matrix.columns - first);
    for (int row = 0; row < row_count; ++row) {
      const int64_t index = int64_t{row} * matrix.columns + first;
      const WideChunk chunk = RoundHalves(matrix.type, rows + index * sizeof(uint16_t), count);
      unit->scales[row] = chunk.scale;
      for (int pair = 0; 2 * pair < count; ++pair) {
        std::memcpy(unit->codes[pair][row], &chunk.codes[2 * pair], sizeof(uint32_t));
      }
    }
  }
}

}  // namespace

void PackPanel(const Matrix& matrix, const std::byte* rows, int row_count, std::byte* panel) {
  const DType type = matrix.type;
  const int columns = matrix.columns;
  if (matrix.rounded) return PackRounded(matrix, rows, row_count, panel);
  if (type == DType::kF32) return Transpose<uint32_t>(rows, row_count, columns, panel);
  if (!IsQuantized(type)) return Transpose<uint16_t>(rows, row_count, columns, panel);
  VisitUnit(type, [&]<typename Unit>(Unit*) {
    PackUnits(rows, row_count, columns, reinterpret_cast<Unit*>(panel));
  });
}

}  // namespace ropewalk::kernels::cpu::simd
