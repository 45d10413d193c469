// Softmax of one run of floats, with the models' exponential.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/simd/sums.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

void SoftmaxRun(const float* from, int64_t length, float* to) {
  constexpr int kRun = 1024;
  Floats highest = hn::Set(kF32, -INFINITY);
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) highest = hn::Max(highest, hn::LoadU(kF32, from + i));
  // A NaN may be lost here, but not from the sum.
  float largest = hn::GetLane(hn::MaxOfLanes(kF32, highest));
  for (; i < length; ++i) largest = HWY_MAX(largest, from[i]);

  double sum = 0;
  for (int64_t first = 0; first < length; first += kRun) {
    const int count = static_cast<int>(HWY_MIN(int64_t{kRun}, length - first));
    alignas(64) float values[kRun];
    std::fill(std::copy_n(from + first, count, values), values + RoundUp(count, 32), -INFINITY);
    sum += ShortSum::Over(count, [&](int j) RW_INLINE_LAMBDA {
      const Floats weights = Exp(hn::Sub(hn::Load(kF32, values + j), hn::Set(kF32, largest)));
      hn::Store(weights, kF32, values + j);
      return weights;
    });
    std::copy_n(values, count, to + first);
  }
  const auto scale = static_cast<float>(1 / sum);
  for (i = 0; i < length; ++i) to[i] *= scale;
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
