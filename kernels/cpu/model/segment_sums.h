// A product sums each segment of its columns from zero, and adds the segments in order.
#pragma once

#include "kernels/cpu/simd/table.h"
#include "kernels/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

// Where one chunk's share goes, for some tokens and each row of a band.
struct SegmentSums {
  SegmentSums From(int token) const { return {totals + token, open + token, opens, closes}; }

  HWY_INLINE Floats Before(int token, int row) const {
    return opens ? hn::Zero(kF32) : hn::Load(kF32, &open[token][row]);
  }
  HWY_INLINE void Put(int token, int row, Floats sum) const {
    if (!closes) return hn::Store(sum, kF32, &open[token][row]);
    hn::Store(hn::Add(hn::Load(kF32, &totals[token][row]), sum), kF32, &totals[token][row]);
  }

  float (*totals)[kBandRows];
  float (*open)[kBandRows];  // the segment's sums so far
  bool opens, closes;
};

class Segments {
 public:
  Segments(int columns, BandSums& totals)
      : totals_(totals),
        chunks_left_(DivideUp(columns, kChunkColumns)),
        length_(SegmentChunks(chunks_left_)) {}

  // For each chunk in turn.
  SegmentSums Next() {
    const bool opens = taken_ == 0;
    --chunks_left_;
    if (++taken_ == length_ || chunks_left_ == 0) taken_ = 0;
    return {totals_.values, open_.values, opens, taken_ == 0};
  }

 private:
  BandSums open_;
  BandSums& totals_;
  int chunks_left_;
  int length_;
  int taken_ = 0;
};

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
