// How each type of product is held and multiplied in registers.
#pragma once

#include <complex>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/simd/dot.h"
#include "kernels/cpu/simd/register_tile.h"
#include "kernels/numeric/half.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3_DL || HWY_TARGET == HWY_NEON

// Bytes are multiplied as they are, with a's moved up by kSignedZero, and the zero points are taken
// off afterwards.
inline constexpr bool kMultipliesBytes = true;

struct ByteLanes {
  using Value = int8_t;
  using Word = int32_t;
  using Vector = Ints;
  static constexpr int kDepth = 4;

  static HWY_INLINE Ints Zero() { return hn::Zero(kI32); }
  static HWY_INLINE Ints Total(Ints sum) { return sum; }
  static HWY_INLINE Ints MulAdd(Ints a, Ints b, Ints sum) {
    return DotAdd(sum, hn::BitCast(kU32, a), b);
  }
};

#else

// The byte multiply of these sets saturates, so bytes are widened, less their zero points.
inline constexpr bool kMultipliesBytes = false;

using ByteLanes = PairLanes;

#endif

template <DType kType>
struct HalfBits {
  uint16_t bits;
};

// Converts `count` elements, `stride` apart, and adds `offset` to bytes.
template <typename Element, typename Value>
HWY_INLINE void Read(const Element* HWY_RESTRICT from, int64_t stride, int count, int offset,
                     Value* HWY_RESTRICT to) {
  const auto convert = [offset](Element x) RW_INLINE_LAMBDA {
    if constexpr (sizeof(Element) == 1) {
      return static_cast<Value>(x + offset);
    } else {
      static_cast<void>(offset);
      return static_cast<Value>(x);
    }
  };
  if (stride == 1) {
    for (int i = 0; i < count; ++i) to[i] = convert(from[i]);
  } else {
    for (int i = 0; i < count; ++i) to[i] = convert(from[i * stride]);
  }
}

template <DType kType>
HWY_INLINE void Read(const HalfBits<kType>* from, int64_t stride, int count, int /*offset*/,
                     float* to) {
  int i = 0;
  for (; stride == 1 && i + kLanes <= count; i += kLanes) {
    hn::StoreU(LoadAs<kType>(&from[i].bits), kF32, to + i);
  }
  for (; i < count; ++i) {
    const uint16_t bits = from[i * stride].bits;
    to[i] = kType == DType::kF16 ? HalfToFloat(bits) : BFloatToFloat(bits);
  }
}

// A complex number is two values.
template <typename T>
HWY_INLINE void Read(const std::complex<T>* from, int64_t stride, int count, int /*offset*/,
                     T* to) {
  for (int i = 0; i < count; ++i) std::memcpy(to + 2 * i, from + i * stride, 2 * sizeof(T));
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
