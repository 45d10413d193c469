// Turns vectors of floats into 16-bit codes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/simd/sums.h"
#include "kernels/ops/step.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

// Some values, with zeros up to the next multiple of 32.
class PaddedValues {
 public:
  HWY_INLINE PaddedValues(const float* values, int count)
      : data_(values), size_(RoundUp(count, 32)) {
    if (size_ == count) return;
    std::fill(std::copy_n(values, count, copy_), copy_ + size_, 0.0F);
    data_ = copy_;
  }
  PaddedValues(const PaddedValues&) = delete;

  int size() const { return size_; }
  const float* data() const { return data_; }
  HWY_INLINE Floats From(int index) const { return hn::LoadU(kF32, data_ + index); }

 private:
  const float* data_;
  int size_;
  float copy_[kMaxHeadDim];
};

// shifted(i) gives kRounder plus the codes from index i on. The count is a multiple of 32.
template <typename Shifted>
HWY_INLINE void StoreCodes(int count, int16_t* codes, const Shifted& shifted) {
  for (int i = 0; i < count; i += 2 * kLanes) {
    const auto low = hn::BitCast(kI16, shifted(i));
    const auto high = hn::BitCast(kI16, shifted(i + kLanes));
    hn::StoreU(hn::ConcatEven(kI16, high, low), kI16, codes + i);
  }
}

// As NearestCode, but with a NaN scale the codes are anything.
HWY_INLINE Floats ShiftedCode(Floats x, float inverse) {
  return hn::MulAdd(x, hn::Set(kF32, inverse), hn::Set(kF32, kRounder));
}

// Returns the scale.
HWY_INLINE float ToWideCodes(const PaddedValues& x, int16_t* codes) {
  const CodeScale scale = ScaleToLength(ShortSum::Over(
      x.size(), [&](int i) RW_INLINE_LAMBDA { return hn::Mul(x.From(i), x.From(i)); }));
  if (scale.inverse == 0) {
    std::fill_n(codes, x.size(), 0);
    return scale.scale;
  }
  StoreCodes(x.size(), codes, [&](int i) RW_INLINE_LAMBDA {
    const Floats scaled = hn::Mul(x.From(i), hn::Set(kF32, scale.inverse));
    const Floats rounder = hn::Set(kF32, kRounder);
    const Floats even = hn::Sub(hn::Add(scaled, hn::Set(kF32, 2 * kRounder)), rounder);
    return hn::IfThenElse(hn::Gt(hn::Abs(scaled), hn::Set(kF32, kTopOddCode)), even,
                          hn::Add(scaled, rounder));
  });
  return scale.scale;
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
