// The running total of a query's segments.
#pragma once

#include <cfloat>

#include "kernels/cuda/common/warp.h"
#include "kernels/ops/attention.h"

namespace ropewalk::kernels::cuda::model {

// x is at most 0.
RW_DEVICE float Exp2(float x) {
  const float shifted = x + kExpRounder;
  const float rest = x - (shifted - kExpRounder);
  float series = Exp2Term(kExp2Degree);
  RW_UNROLL
  for (int k = kExp2Degree - 1; k >= 0; --k) series = fmaf(series, rest, Exp2Term(k));
  return x < kLeastExponent ? 0.0F : series * __uint_as_float(__float_as_uint(shifted) << 23);
}

struct Folding {
  // A sink is the first score, and has no value.
  RW_DEVICE static Folding Start(const float* sinks, int head) {
    return sinks != nullptr ? Folding{sinks[head] * kLog2E, 1} : Folding{-FLT_MAX, 0};
  }

  RW_DEVICE void Add(float segment_max, float segment_sum) {
    const float both = fmaxf(max, segment_max);
    keep = Exp2(max - both);
    take = Exp2(segment_max - both);
    sum = Mix(sum, segment_sum);
    max = both;
  }
  // Folds one weighted value of the segment last added.
  RW_DEVICE float Mix(float total, float segment) const {
    return fmaf(segment, take, total * keep);
  }
  // Adding 0 makes the two zeros one.
  RW_DEVICE static float Finish(float total, float inverse_sum) {
    return total * inverse_sum + 0.0F;
  }

  float max, sum;
  float keep = 0;
  float take = 0;
};

}  // namespace ropewalk::kernels::cuda::model
