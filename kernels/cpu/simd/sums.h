// Sums and maxima across lanes, in one order at every vector width.
#pragma once

#include "kernels/cpu/simd/vectors.h"
#include "kernels/numeric/rounding.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

struct Plus {
  template <typename Vector>
  HWY_INLINE Vector operator()(Vector a, Vector b) const {
    return hn::Add(a, b);
  }
};

struct Larger {
  template <typename Vector>
  HWY_INLINE Vector operator()(Vector a, Vector b) const {
    return hn::Max(a, b);
  }
};

// Combines neighbouring lanes, over and over, until each kRun of them are one. The results are left
// in order, from the first vector on.
template <int kRun, int kCount, typename Vector, typename Combine>
HWY_INLINE void CombineRuns(Vector* vectors, Combine combine) {
  if constexpr (kRun > 1) {
    const hn::DFromV<Vector> tag;
    RW_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const Vector low = vectors[i];
      const Vector high = vectors[HWY_MIN(i + 1, kCount - 1)];
      vectors[i / 2] = combine(hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low));
    }
    CombineRuns<kRun / 2, DivideUp(kCount, 2)>(vectors, combine);
  }
}

// A sum over so many lanes, as in AddInPairs.
template <int kSumLanes>
class LaneSum {
 public:
  static constexpr int kVectors = kSumLanes / kLanes;

  HWY_INLINE LaneSum() {
    RW_UNROLL
    for (int v = 0; v < kVectors; ++v) parts_[v] = hn::Zero(kF32);
  }

  // term(i) gives the values from index i on. It is called up to the next multiple of 32.
  template <typename Term>
  HWY_INLINE static float Over(int count, const Term& term) {
    LaneSum sum;
    for (int first = 0; first < count; first += kSumLanes) {
      RW_UNROLL
      for (int i = 0; i < kSumLanes; i += kLanes) {
        if (i < 32 || first + i / 32 * 32 < count) sum.Add(i, term(first + i));
      }
    }
    Floats total = sum.InOneVector();
    CombineRuns<kLanes, 1>(&total, Plus());
    return hn::GetLane(total);
  }

  HWY_INLINE void Add(int first_lane, Floats terms) {
    parts_[first_lane / kLanes] = hn::Add(parts_[first_lane / kLanes], terms);
  }

  // What is left to do is to combine all of its lanes.
  HWY_INLINE Floats InOneVector() {
    CombineRuns<kVectors, kVectors>(parts_, Plus());
    return parts_[0];
  }

 private:
  Floats parts_[kVectors];
};

using ShortSum = LaneSum<kShortSumLanes>;
using LongSum = LaneSum<kLongSumLanes>;

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
