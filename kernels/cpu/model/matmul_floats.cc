// Float weights times float activations. Each chunk of columns is summed in order from zero, and
// the chunks are then added in order.
#include <cstring>

#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/simd/register_tile.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

template <DType kType, int kRows, int kTokens>
HWY_NOINLINE void AddTile(const Stored<kType>* const (&panels)[2], int first_row, Rows x, int begin,
                          int end, float (*sums)[kBandRows]) {
  constexpr int kVectors = kRows / kLanes;
  const Stored<kType>* weights[kVectors];
  RW_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int row = first_row + v * kLanes;
    weights[v] = panels[row / kPanelRows] + row % kPanelRows;
  }
  MultiplyTile<PlainLanes<float>, kTokens, kVectors>(
      begin, end, [&](int t, int64_t column) RW_INLINE_LAMBDA { return x[t][column]; },
      [&](int v, int64_t column) RW_INLINE_LAMBDA {
        const Stored<kType>* from = weights[v] + column * kPanelRows;
        if (v * kLanes % kPanelRows == 0)
          PrefetchFar(reinterpret_cast<const char*>(from) + kPrefetchBytes);
        return LoadAs<kType>(from);
      },
      [&](int t, int v, Floats partial) RW_INLINE_LAMBDA {
        float* sum = &sums[t][first_row + v * kLanes];
        hn::Store(hn::Add(hn::Load(kF32, sum), partial), kF32, sum);
      });
}

template <DType kType>
void Multiply(const Matrix& matrix, int band, Rows x, BandSums& sums) {
  const Stored<kType>* const panels[2] = {
      reinterpret_cast<const Stored<kType>*>(Panel(matrix, band, 0)),
      reinterpret_cast<const Stored<kType>*>(Panel(matrix, band, 1))};
  for (int begin = 0; begin < matrix.columns; begin += kChunkColumns) {
    const int end = HWY_MIN(begin + kChunkColumns, matrix.columns);
    for (int t = 0; t < x.count; t += kMostTileRows) {
      WithConstant<kMostTileRows>(x.count - t, [&](auto count) RW_INLINE_LAMBDA {
        // With few tokens it takes the whole band to keep the multipliers busy.
        constexpr int kRows = count <= 2 ? kBandRows : 2 * kLanes;
        for (int row = 0; row < kBandRows; row += kRows) {
          AddTile<kType, kRows, count>(panels, row, x.Slice(t, count), begin, end, sums.values + t);
        }
      });
    }
  }
}

}  // namespace

void MultiplyFloats(const Matrix& matrix, int band, const MatMulInput& input, BandSums& sums) {
  std::memset(sums.values, 0, input.x.count * sizeof(sums.values[0]));
  if (matrix.type == DType::kF32) return Multiply<DType::kF32>(matrix, band, input.x, sums);
  if (matrix.type == DType::kF16) return Multiply<DType::kF16>(matrix, band, input.x, sums);
  Multiply<DType::kBF16>(matrix, band, input.x, sums);
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
