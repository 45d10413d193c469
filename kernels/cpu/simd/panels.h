// How the CPU holds weights: in panels of 16 rows, so that a SIMD lane is an output row and no
// sum ever crosses lanes. Unless it is rounded, a panel takes the bytes that its rows take in the
// file.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/numeric/rounding.h"
#include "kernels/ops/operands.h"
#include "kernels/quant/block_types.h"

namespace ropewalk::kernels::cpu::simd {

inline constexpr int kPanelRows = 16;
// Kernels work on a band of two panels at a time. The last band is padded with zeros.
inline constexpr int kBandRows = 2 * kPanelRows;

inline int Bands(int rows) { return DivideUp(rows, kBandRows); }

inline int64_t PanelBytes(const Matrix& matrix) {
  if (!matrix.rounded) return kPanelRows * RowBytes(matrix.type, matrix.columns);
  return (DivideUp(matrix.columns, kChunkColumns) + DivideUp(matrix.columns, 2)) *
         int64_t{kPanelRows * sizeof(uint32_t)};
}

// All first panels come before all second ones. A thread that works through consecutive bands so
// reads two unbroken streams, which draws more from memory than one does.
inline std::byte* Panel(const Matrix& matrix, int band, int half) {
  return matrix.packed.get() + (int64_t{half} * Bands(matrix.rows) + band) * PanelBytes(matrix);
}

// Packs up to 16 rows, stored as in a GGUF file, into a panel.
void PackPanel(const Matrix& matrix, const std::byte* rows, int row_count, std::byte* panel);

// A rounded panel is a run of these. The last ends with the last pair of columns.
struct RoundedUnit {
  float scales[kPanelRows];
  int16_t codes[kChunkColumns / 2][kPanelRows][2];
};

// A float panel is [column][row]. A quantized one is a run of the units below, each of which is one
// file block of every row. A block of 32 codes is eight steps of four, and a plane has four bytes
// for each row: the operand of one 4-way dot product.
using Plane = uint32_t[kPanelRows];
using Halves = uint16_t[kPanelRows];

// Step s is at bit 2 * (s % 4) of each byte of plane s / 4.
struct TwoBitCodes {
  Plane low[2];
};

// As above; the third bit of step s is bit s of each byte of `high`.
struct ThreeBitCodes {
  Plane low[2];
  Plane high;
};

// Step s is nibble s % 2 of each byte of plane s / 2.
struct FourBitCodes {
  Plane low[4];
};

// Four-bit codes that stand for Iq4Levels, which are signed, or for Fp4Levels plus 16.
struct Iq4Codes : FourBitCodes {};
struct Fp4Codes : FourBitCodes {};

// As FourBitCodes; the fifth bit of step s is bit s of each byte of `high`.
struct FiveBitCodes {
  Plane low[4];
  Plane high;
};

// Three planes hold four steps: three in their low six bits, and the fourth in their top two.
struct SixBitCodes {
  Plane planes[2][3];
};

// Signed.
struct EightBitCodes {
  Plane planes[8];
};

// value = d * (code - zero point)
template <typename FileBlock, typename CodePlanes, int kZeroPoint>
struct ScaledUnit {
  using Block = FileBlock;
  static constexpr int kZero = kZeroPoint;
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = false;
  Halves d;
  CodePlanes codes[1];
};

// value = d * code + m
template <typename FileBlock, typename CodePlanes>
struct ShiftedUnit {
  using Block = FileBlock;
  static constexpr int kZero = 0;
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = true;
  Halves d, m;
  CodePlanes codes[1];
};

// value = d * scale * code - dmin * min. The eight scales and then the eight minimums lie five to a
// word, and the last one in the top two bits of all three.
template <typename FileBlock, typename CodePlanes>
struct GroupedUnit {
  using Block = FileBlock;
  static constexpr int kZero = 0;
  static constexpr int kGroupSize = 32;
  static constexpr bool kHasMin = true;
  Halves d, dmin;
  Plane six_bit_fields[3];
  CodePlanes codes[8];
};

// value = d * scale * (code - 32)
struct UnitQ6_K {
  using Block = BlockQ6_K;
  static constexpr int kZero = 32;
  static constexpr int kGroupSize = 16;
  static constexpr bool kHasMin = false;
  Halves d;
  int8_t scales[16][kPanelRows];
  SixBitCodes codes[8];
};

// What the units of the compact types share. Their blocks say what the fields mean.
template <typename FileBlock, int kZeroPoint>
struct CompactUnit {
  using Block = FileBlock;
  static constexpr int kZero = kZeroPoint;
  static constexpr int kGroupSize = Block::kGroupSize;
  static constexpr bool kHasMin = Block::kHasMin;
};

struct UnitQ2_K : CompactUnit<BlockQ2_K, 0> {
  Halves d, dmin;
  uint8_t scales[16][kPanelRows];
  TwoBitCodes codes[8];
};

// Its codes unpack around 32, so that it shares Q6_K's arithmetic.
struct UnitQ3_K : CompactUnit<BlockQ3_K, 32> {
  Halves d;
  Plane six_bit_fields[3];
  ThreeBitCodes codes[8];
};

struct UnitIQ4_XS : CompactUnit<BlockIQ4_XS, 0> {
  Halves d, scales_high;
  Plane scales_low;
  Iq4Codes codes[8];
};

struct UnitMXFP4 : CompactUnit<BlockMXFP4, 16> {
  uint8_t exponents[kPanelRows];
  Fp4Codes codes[1];
};

// A block with a code book stays as it is, but that its rows lie side by side, 16 bits at a time.
template <typename FileBlock>
struct GridUnit : CompactUnit<FileBlock, 0> {
  Halves halves[sizeof(FileBlock) / 2];
};

template <typename Unit>
inline constexpr bool kIsGridUnit = requires(Unit unit) { unit.halves; };

// Each quantized block's unit. These are never defined.
ScaledUnit<BlockQ4_0, FourBitCodes, 8> UnitOf(BlockQ4_0*);
ScaledUnit<BlockQ5_0, FiveBitCodes, 16> UnitOf(BlockQ5_0*);
ScaledUnit<BlockQ8_0, EightBitCodes, 0> UnitOf(BlockQ8_0*);
ScaledUnit<BlockIQ4_NL, Iq4Codes, 0> UnitOf(BlockIQ4_NL*);
ShiftedUnit<BlockQ4_1, FourBitCodes> UnitOf(BlockQ4_1*);
ShiftedUnit<BlockQ5_1, FiveBitCodes> UnitOf(BlockQ5_1*);
GroupedUnit<BlockQ4_K, FourBitCodes> UnitOf(BlockQ4_K*);
GroupedUnit<BlockQ5_K, FiveBitCodes> UnitOf(BlockQ5_K*);
UnitQ6_K UnitOf(BlockQ6_K*);
UnitQ2_K UnitOf(BlockQ2_K*);
UnitQ3_K UnitOf(BlockQ3_K*);
UnitIQ4_XS UnitOf(BlockIQ4_XS*);
UnitMXFP4 UnitOf(BlockMXFP4*);
template <CompactBlock Block>
GridUnit<Block> UnitOf(Block*);

// Calls visit with a null pointer to the unit of a quantized type.
template <typename Visit>
void VisitUnit(DType type, const Visit& visit) {
  VisitQuantizedBlock(type, [&]<typename Block>(Block* block) {
    using Unit = decltype(UnitOf(block));
    static_assert(sizeof(Unit) == kPanelRows * sizeof(Block));
    visit(static_cast<Unit*>(nullptr));
  });
}

}  // namespace ropewalk::kernels::cpu::simd
