// Vector types and float helpers for the instruction set being compiled.
//
// Files that include this are compiled once for each set. They include standard headers first, and
// put their own code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE, so that no shared inline
// function is compiled for an instruction set that the CPU may lack.
#pragma once

#include <cstdint>
#include <type_traits>

#include <hwy/highway.h>

#include "kernels/numeric/math.h"
#include "kernels/quant/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<uint32_t> kU32;
inline constexpr hn::ScalableTag<int16_t> kI16;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Words = hn::Vec<hn::ScalableTag<uint32_t>>;

inline constexpr int kLanes = HWY_LANES(float);
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;

#define RW_INLINE_LAMBDA __attribute__((always_inline))

// Into the second-level cache, which can wait for several times as many lines as the first.
HWY_INLINE void PrefetchFar(const void* address) { __builtin_prefetch(address, 0, 2); }
// How far ahead of a stream of weights that is.
inline constexpr int kPrefetchBytes = 4096;

// For a line that is in memory or with another core. Stores would wait for such lines in turn.
HWY_INLINE void PrefetchToWrite(const void* address) {
#if HWY_ARCH_X86
  // The builtin makes this a read under Highway's target attributes.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Calls body with `count`, from 1 to kMax, as a compile-time constant.
template <int kMax, typename Body>
HWY_INLINE void WithConstant(int count, const Body& body) {
  if constexpr (kMax > 1) {
    if (count < kMax) return WithConstant<kMax - 1>(count, body);
  }
  body(std::integral_constant<int, kMax>());
}

template <DType kType>
using Stored = std::conditional_t<kType == DType::kF32, float, uint16_t>;

template <DType kType>
HWY_INLINE Floats LoadAs(const Stored<kType>* from) {
  if constexpr (kType == DType::kF32) {
    return hn::LoadU(kF32, from);
  } else {
    const hn::Rebind<uint16_t, decltype(kF32)> bits;
    if constexpr (kType == DType::kF16) {
      const hn::Rebind<hwy::float16_t, decltype(kF32)> halves;
      return hn::PromoteTo(kF32, hn::BitCast(halves, hn::LoadU(bits, from)));
    } else {
      return hn::BitCast(kF32, hn::ShiftLeft<16>(hn::PromoteTo(kU32, hn::LoadU(bits, from))));
    }
  }
}

// Lanes whose index, counted from `first`, is below `end`.
HWY_INLINE auto LanesBelow(int first, int end) {
  // Only a constant Iota is quick: any other is built in memory, lane by lane.
  return hn::RebindMask(kF32, hn::Lt(hn::Iota(kI32, 0), hn::Set(kI32, end - first)));
}

// e^x to about one unit in the last place. It is 0 below -87, level above 88, and NaN for NaN.
HWY_INLINE Floats Exp(Floats x) {
  const Floats high = hn::Set(kF32, 88.0F);
  const Floats bounded = hn::IfThenElse(hn::Gt(x, high), high, x);
  const Floats rounder = hn::Set(kF32, kExpRounder);
  const Floats shifted = hn::MulAdd(bounded, hn::Set(kF32, kLog2E), rounder);
  const Floats power = hn::Sub(shifted, rounder);
  Floats rest = hn::MulAdd(power, hn::Set(kF32, kMinusLn2High), bounded);
  rest = hn::MulAdd(power, hn::Set(kF32, kMinusLn2Low), rest);
  Floats series = hn::Set(kF32, InverseFactorial(kExpDegree));
  RW_UNROLL
  for (int k = kExpDegree - 1; k >= 0; --k) {
    series = hn::MulAdd(series, rest, hn::Set(kF32, InverseFactorial(k)));
  }
  const Floats scale = hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kU32, shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(kF32, -87.0F)), hn::Mul(series, scale));
}

// x * sigmoid(argument)
HWY_INLINE Floats TimesSigmoid(Floats x, Floats argument) {
  return hn::Div(x, hn::Add(hn::Set(kF32, 1.0F), Exp(hn::Neg(argument))));
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
