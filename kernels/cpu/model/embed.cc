// Reads one row back out of a packed matrix, so that a tied table is held once.
#include <cstdint>

#include "kernels/cpu/model/unpack.h"
#include "kernels/cpu/simd/entry_points.h"
#include "kernels/numeric/half.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

template <typename Unit, typename Put>
void ReadQuantizedRow(const Matrix& table, int id, const Put& put) {
  const int row = id % kBandRows;
  ChunkScales scales;
  UnpackedCodes codes;
  PackedChunk<Unit> chunk(table, id / kBandRows);
  for (int first = 0; chunk.blocks() > 0; first += kChunkColumns, chunk.Advance()) {
    chunk.UnpackScalesTo(scales);
    codes.Fill(chunk);
    for (int i = 0; i < 32 * chunk.blocks(); ++i) {
      const auto code = static_cast<int8_t>(codes.words[i / 32][i % 32 / 4][row] >> (i % 4 * 8));
      const float value =
          scales.scales[i / Unit::kGroupSize][row] * static_cast<float>(code - Unit::kZero);
      put(first + i, Unit::kHasMin ? value + scales.mins[i / Unit::kGroupSize][row] : value);
    }
  }
}

}  // namespace

void EmbedRow(const Matrix& table, int id, bool add, float* out) {
  const auto put = [&](int column, float value) {
    out[column] = add ? out[column] + value : value;
  };
  if (IsQuantized(table.type)) {
    return VisitUnit(table.type,
                     [&]<typename Unit>(Unit*) { ReadQuantizedRow<Unit>(table, id, put); });
  }
  const std::byte* panel = Panel(table, id / kBandRows, id % kBandRows / kPanelRows);
  for (int column = 0; column < table.columns; ++column) {
    const int64_t index = int64_t{column} * kPanelRows + id % kPanelRows;
    if (table.rounded) {
      const auto* unit = reinterpret_cast<const RoundedUnit*>(panel) + column / kChunkColumns;
      const int16_t code = unit->codes[column % kChunkColumns / 2][id % kPanelRows][column % 2];
      put(column, unit->scales[id % kPanelRows] * static_cast<float>(code));
    } else if (table.type == DType::kF32) {
      put(column, reinterpret_cast<const float*>(panel)[index]);
    } else {
      const uint16_t bits = reinterpret_cast<const uint16_t*>(panel)[index];
      put(column, table.type == DType::kF16 ? HalfToFloat(bits) : BFloatToFloat(bits));
    }
  }
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
