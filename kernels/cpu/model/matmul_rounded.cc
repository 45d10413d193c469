// 16-bit weights times activations, both as wide codes. A chunk's dot product is an exact integer.
#include <cstring>

#include "kernels/cpu/model/segment_sums.h"
#include "kernels/cpu/model/wide_codes.h"
#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/simd/register_tile.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

template <int kRows, int kTokens>
HWY_NOINLINE void AddTile(const RoundedUnit* const (&units)[2], int first_row, int pairs,
                          const RoundedActivations* activations, const SegmentSums& chunk_sums) {
  constexpr int kVectors = kRows / kLanes;
  const SegmentSums sums = chunk_sums;
  const int16_t* codes[kVectors];
  const float* scales[kVectors];
  RW_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int row = first_row + v * kLanes;
    codes[v] = units[row / kPanelRows]->codes[0][row % kPanelRows];
    scales[v] = &units[row / kPanelRows]->scales[row % kPanelRows];
  }
  // The tile asks for a line beyond each line of codes, and this is the one beyond the scales.
  for (const RoundedUnit* unit : units)
    PrefetchFar(reinterpret_cast<const char*>(unit) + kPrefetchBytes);
  Floats scaled[kTokens][kVectors];
  MultiplyTile<PairLanes, kTokens, kVectors>(
      0, pairs,
      [&](int t, int64_t pair)
          RW_INLINE_LAMBDA { return PairLanes::WordAt(activations[t].codes + 2 * pair); },
      [&](int v, int64_t pair) RW_INLINE_LAMBDA {
        const int16_t* from = codes[v] + pair * 2 * kPanelRows;
        if (v * kLanes % kPanelRows == 0)
          __builtin_prefetch(reinterpret_cast<const char*>(from) + kPrefetchBytes);
        return PairLanes::Load(from);
      },
      [&](int t, int v, Ints dot) RW_INLINE_LAMBDA {
        scaled[t][v] = hn::Mul(hn::ConvertTo(kF32, dot), hn::Load(kF32, scales[v]));
      });
  // Keeps the branches below away from the tile's registers.
  asm("" : "+m"(scaled));
  RW_UNROLL
  for (int i = 0; i < kTokens * kVectors; ++i) {
    const int t = i / kVectors;
    const int row = first_row + i % kVectors * kLanes;
    const Floats token_scale = hn::Set(kF32, activations[t].scale);
    sums.Put(t, row, hn::MulAdd(scaled[t][i % kVectors], token_scale, sums.Before(t, row)));
  }
}

}  // namespace

void RoundRow(const MatMulInput& input, int row) {
  static_assert(kChunkColumns <= kMaxHeadDim);
  for (int first = 0; first < input.x.width; first += kChunkColumns) {
    RoundedActivations& out = *input.Rounded(first / kChunkColumns, row);
    const int count = HWY_MIN(kChunkColumns, input.x.width - first);
    out.scale = ToWideCodes({input.x[row] + first, count}, out.codes);
  }
}

void MultiplyRounded(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums) {
  std::memset(sums.values, 0, input.x.count * sizeof(sums.values[0]));
  const auto* first_units = reinterpret_cast<const RoundedUnit*>(Panel(matrix, band, 0));
  const auto* second_units = reinterpret_cast<const RoundedUnit*>(Panel(matrix, band, 1));
  Segments segments(matrix.columns, sums);
  for (int c = 0; c * kChunkColumns < matrix.columns; ++c) {
    const RoundedUnit* const units[2] = {first_units + c, second_units + c};
    const int pairs = DivideUp(HWY_MIN(kChunkColumns, matrix.columns - c * kChunkColumns), 2);
    const SegmentSums chunk_sums = segments.Next();
    for (int t = 0; t < input.x.count; t += kMostPairRows) {
      WithConstant<kMostPairRows>(input.x.count - t, [&](auto count) RW_INLINE_LAMBDA {
        // With few tokens it takes more rows to keep the multipliers busy.
        constexpr int kRows = HWY_MIN((count <= 2 ? 4 : 2) * kLanes, kBandRows);
        for (int row = 0; row < kBandRows; row += kRows) {
          AddTile<kRows, count>(units, row, pairs, input.Rounded(c, t), chunk_sums.From(t));
        }
      });
    }
  }
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
