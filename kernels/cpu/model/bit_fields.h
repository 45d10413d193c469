// Reads a panel's fields, for a vector of rows at a time.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/table.h"
#include "kernels/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

HWY_INLINE Words LoadPlane(const Plane& plane, int row) { return hn::LoadU(kU32, plane + row); }

HWY_INLINE Words MaskBytes(Words words, uint32_t mask) {
  return hn::And(words, hn::Set(kU32, EachByte(mask)));
}

// `bits` is a constant once the caller's loop is unrolled. A negative one shifts left.
HWY_INLINE Words ShiftDown(Words words, int bits) {
  if (bits == 0) return words;
  return bits > 0 ? hn::ShiftRightSame(words, bits) : hn::ShiftLeftSame(words, -bits);
}

HWY_INLINE Words LookUp(Levels levels, Words codes) {
  alignas(16) const uint32_t table[4] = {
      static_cast<uint32_t>(levels.low), static_cast<uint32_t>(levels.low >> 32),
      static_cast<uint32_t>(levels.high), static_cast<uint32_t>(levels.high >> 32)};
  return hn::TableLookupBytes(hn::LoadDup128(kU32, table), codes);
}

HWY_INLINE Floats LoadHalves(const Halves& halves, int row) {
  return LoadAs<DType::kF16>(halves + row % kPanelRows);
}

template <typename T>
HWY_INLINE Words LoadWidened(const T (&values)[kPanelRows], int row) {
  return hn::PromoteTo(kU32, hn::LoadU(hn::Rebind<T, decltype(kU32)>(), values + row % kPanelRows));
}

HWY_INLINE Words Field(Words words, int first_bit, int bits) {
  return hn::And(ShiftDown(words, first_bit), hn::Set(kU32, (1U << bits) - 1));
}

HWY_INLINE Floats Times(Floats scale, Words code, int zero = 0) {
  return hn::Mul(scale, hn::ConvertTo(kF32, hn::Sub(hn::BitCast(kI32, code), hn::Set(kI32, zero))));
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
