// Exact 4-way int8 dot products, which Highway lacks. Each 32-bit lane of `codes` holds four
// weights of one row, and every lane of `activations` holds the same four values of one token.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/cpu/simd/vectors.h"
#include "kernels/numeric/rounding.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

HWY_INLINE Ints BroadcastWord(const void* from) {
  int32_t word;
  std::memcpy(&word, from, sizeof(word));
  return hn::Set(kI32, word);
}

// For ScaleDot. A scale has so few bits that this is exact.
HWY_INLINE Floats OffsetOf(Floats scale) { return hn::Mul(scale, hn::Set(kF32, -kRounder)); }

#if HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_NEON

// A running dot product is a plain 32-bit sum, from kRounderBits.
inline constexpr bool kDotsAreWords = true;

HWY_INLINE int32_t DotStart(int32_t front_pairs, int32_t back_pairs) {
  return kRounderBits + front_pairs + back_pairs;
}

HWY_INLINE Ints DotAdd(Ints dot, Words codes, Ints activations) {
  // The intrinsics for these do not compile under Highway's target attributes.
#if HWY_TARGET == HWY_NEON
  asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(dot.raw)
      : "w"(codes.raw), "w"(activations.raw));
#else
  asm("vpdpbusd %2, %1, %0" : "+v"(dot.raw) : "v"(codes.raw), "v"(activations.raw));
#endif
  return dot;
}

HWY_INLINE Ints DotTotal(Ints dot) { return dot; }

// Rounded once.
HWY_INLINE Floats ScaleDot(Ints total, Floats scale, Floats offset) {
  return hn::MulAdd(hn::BitCast(kF32, total), scale, offset);
}

// sdot takes signed weights as they are; vpdpbusd needs them moved up by 128.
inline constexpr int kSignedZero = HWY_TARGET == HWY_NEON ? 0 : 128;

HWY_INLINE Ints SignedDotAdd(Ints dot, Words codes, Ints activations) {
  return DotAdd(dot, hn::Xor(codes, hn::Set(kU32, kSignedZero * 0x01010101U)), activations);
}

#else

inline constexpr bool kDotsAreWords = false;

// A running dot product is two 16-bit sums, of the front pairs and of the back pairs. They may wrap
// on the way, but end in range: with its zero point taken off, a code times the number of products
// in a sum is at most 256, and 256 * 127 < 2^15.
HWY_INLINE int32_t DotStart(int32_t front_pairs, int32_t back_pairs) {
  return static_cast<int32_t>((front_pairs & 0xFFFFU) | static_cast<uint32_t>(back_pairs) << 16);
}

#if HWY_TARGET == HWY_AVX2
#define RW_INTRINSIC(name) _mm256_##name
#else
#define RW_INTRINSIC(name) _mm512_##name
#endif

// Codes are below 64, so the multiply cannot saturate.
HWY_INLINE Ints DotAdd(Ints dot, Words codes, Ints activations) {
  dot.raw =
      RW_INTRINSIC(add_epi16)(dot.raw, RW_INTRINSIC(maddubs_epi16)(codes.raw, activations.raw));
  // Keeps the compiler from regrouping the additions, which spills registers.
  asm("" : "+v"(dot.raw));
  return dot;
}

HWY_INLINE Ints DotTotal(Ints dot) {
  return Ints{RW_INTRINSIC(madd_epi16)(dot.raw, RW_INTRINSIC(set1_epi16)(1))};
}

// Two 16-bit sums cannot start from kRounderBits, and adding that would cost what converting does.
HWY_INLINE Floats ScaleDot(Ints total, Floats scale, Floats /*offset*/) {
  return hn::Mul(hn::ConvertTo(kF32, total), scale);
}

inline constexpr int kSignedZero = 0;

// A plain 32-bit sum. Each weight's sign moves to its activation, so that a pair of products is at
// most 2 * 128 * 127 and cannot saturate.
HWY_INLINE Ints SignedDotAdd(Ints dot, Words codes, Ints activations) {
#if HWY_TARGET == HWY_AVX2
  const auto signed_activations = _mm256_sign_epi8(activations.raw, codes.raw);
#else
  const auto signed_activations = _mm512_mask_sub_epi8(
      activations.raw, _mm512_movepi8_mask(codes.raw), _mm512_setzero_si512(), activations.raw);
#endif
  const auto magnitudes = RW_INTRINSIC(abs_epi8)(codes.raw);
  dot = hn::Add(dot, DotTotal(Ints{RW_INTRINSIC(maddubs_epi16)(magnitudes, signed_activations)}));
  asm("" : "+v"(dot.raw));
  return dot;
}

#undef RW_INTRINSIC

#endif

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
