// LayerNorm and RmsNorm of each run of values in a row.
#include <cmath>

#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/simd/sums.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

// A run can end anywhere in a row, so its last vector is filled out with `filler`.
HWY_INLINE Floats LoadOr(const float* x, int first, int size, float filler) {
  if (HWY_LIKELY(first + kLanes <= size)) return hn::LoadU(kF32, x + first);
  float padded[kLanes];
  for (int i = 0; i < kLanes; ++i) padded[i] = first + i < size ? x[first + i] : filler;
  return hn::LoadU(kF32, padded);
}

void Normalize(const float* x, const Norm& norm, float* out) {
  const int size = norm.size;
  const auto value = [&](int i) RW_INLINE_LAMBDA { return LoadOr(x, i, size, 0); };
  const float mean = norm.centered ? LongSum::Over(size, value) / static_cast<float>(size) : 0;
  const float squares = LongSum::Over(size, [&](int i) RW_INLINE_LAMBDA {
    const Floats deviation = hn::Sub(LoadOr(x, i, size, mean), hn::Set(kF32, mean));
    return hn::Mul(deviation, deviation);
  });
  const float scale = 1 / std::sqrt(squares / static_cast<float>(size) + norm.epsilon);
  for (int i = 0; i < size; ++i) out[i] = (x[i] - mean) * scale * norm.weight[i];
  if (norm.bias == nullptr) return;
  for (int i = 0; i < size; ++i) out[i] += norm.bias[i];
}

}  // namespace

template <>
void MapRow(const NormOp& op, int row) {
  for (int i = 0; i < op.x.width; i += op.norm.size)
    Normalize(op.x[row] + i, op.norm, op.out[row] + i);
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
