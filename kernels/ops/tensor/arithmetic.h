// Arithmetic on wide types that is defined for every operand. Integers wrap.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/ops/tensor/elements.h"

namespace ropewalk::tensor::inline portable {

// The type that T's sums and products are worked in.
template <typename T>
using Wrapping =
    typename std::conditional_t<Integer<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

template <Number T>
RW_SCALAR T Sum(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) + static_cast<Wrapping<T>>(y));
}

template <Number T>
RW_SCALAR T Difference(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) - static_cast<Wrapping<T>>(y));
}

template <Number T>
RW_SCALAR T Negative(T x) {
  if constexpr (Integer<T>) {
    return Difference(T(0), x);
  } else {
    return -x;
  }
}

template <Ordered T>
RW_SCALAR T Product(T x, T y) {
  return static_cast<T>(static_cast<Wrapping<T>>(x) * static_cast<Wrapping<T>>(y));
}

RW_SCALAR Complex Product(Complex x, Complex y) {
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

template <Real T>
RW_SCALAR T Ratio(T x, T y) {
  return x / y;
}

// Smith's method: dividing through by y's larger part keeps its square from overflowing.
RW_SCALAR Complex Ratio(Complex x, Complex y) {
  if (y.real() == 0 && y.imag() == 0) {
    return {x.real() / std::fabs(y.real()), x.imag() / std::fabs(y.real())};
  }
  if (std::fabs(y.real()) < std::fabs(y.imag())) {
    x = {x.imag(), -x.real()};
    y = {y.imag(), -y.real()};
  }
  const double slope = y.imag() / y.real();
  const double scale = y.real() + y.imag() * slope;
  return {(x.real() + x.imag() * slope) / scale, (x.imag() - x.real() * slope) / scale};
}

template <Ordered T>
RW_SCALAR bool IsNegative(T x) {
  if constexpr (std::is_unsigned_v<T>) {
    return false;
  } else {
    return x < 0;
  }
}

template <Number T>
RW_SCALAR bool IsNotANumber(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <Number T>
RW_SCALAR bool IsInfinite([[maybe_unused]] T x) {
  if constexpr (ComplexNumber<T>) {
    return IsInfinite(x.real()) || IsInfinite(x.imag());
  } else if constexpr (Real<T>) {
    return std::fabs(x) == static_cast<T>(INFINITY);
  } else {
    return false;
  }
}

template <Number T>
RW_SCALAR auto Magnitude(T x) {
  if constexpr (ComplexNumber<T>) {
    return std::hypot(x.real(), x.imag());
  } else if constexpr (Real<T>) {
    return std::fabs(x);
  } else {
    return IsNegative(x) ? Negative(x) : x;
  }
}

template <Ordered T>
RW_SCALAR T Direction(T x) {
  return x > 0 ? T(1) : IsNegative(x) ? Negative(T(1)) : x;
}

RW_SCALAR Complex Direction(Complex x) {
  if (IsInfinite(x.real()) != IsInfinite(x.imag())) {
    return IsInfinite(x.real()) ? Complex(Direction(x.real()), 0) : Complex(0, Direction(x.imag()));
  }
  const double length = Magnitude(x);
  return length == 0 ? x : Complex(x.real() / length, x.imag() / length);
}

template <Inexact T>
RW_SCALAR auto RealPartOf(T x) {
  if constexpr (Real<T>) {
    return x;
  } else {
    return x.real();
  }
}

template <Inexact T>
RW_SCALAR auto ImaginaryPart([[maybe_unused]] T x) {
  if constexpr (Real<T>) {
    return T(0);
  } else {
    return x.imag();
  }
}

// Adding the float just below a half cannot carry a smaller fraction over.
template <Real T>
RW_SCALAR T RoundHalfAway(T x) {
  constexpr T kNearlyHalf = sizeof(T) == 4 ? T(0x1.fffffep-2) : T(0x1.fffffffffffffp-2);
  return std::trunc(x + std::copysign(kNearlyHalf, x));
}

// A zero divisor is reported apart from these. With -1, the lowest value would overflow.
template <Integer T>
RW_SCALAR T TruncatedRatio(T x, T y) {
  if (y == 0) return 0;
  return IsNegative(y) && y == static_cast<T>(-1) ? Negative(x) : x / y;
}

template <Ordered T>
RW_SCALAR T TruncatedRest(T x, T y) {
  if constexpr (Real<T>) {
    return std::fmod(x, y);
  } else {
    return y == 0 || (IsNegative(y) && y == static_cast<T>(-1)) ? 0 : x % y;
  }
}

template <Integer T>
RW_SCALAR T Power(T x, T y) {
  T result = 1;
  for (; y > 0; y >>= 1, x = Product(x, x)) {
    if ((y & 1) != 0) result = Product(result, x);
  }
  return result;
}

template <Integer T>
RW_SCALAR T ShiftedLeft(T x, T y) {
  const auto by = static_cast<Wrapping<T>>(y);
  return by < 8 * sizeof(T) ? static_cast<T>(static_cast<Wrapping<T>>(x) << by) : 0;
}

template <Integer T>
RW_SCALAR T ShiftedRight(T x, T y) {
  const auto by = static_cast<Wrapping<T>>(y);
  return by < 8 * sizeof(T) ? x >> by : IsNegative(x) ? static_cast<T>(-1) : 0;
}

// The bits that a value has in its narrow type.
template <Integer T>
RW_SCALAR uint64_t BitsOf(T x, Type type) {
  return static_cast<uint64_t>(x) & (~uint64_t{0} >> (64 - 8 * SizeOf(type)));
}

RW_SCALAR int SetBits(uint64_t bits) {
#if defined(__CUDA_ARCH__)
  return __popcll(bits);
#else
  return std::popcount(bits);
#endif
}

RW_SCALAR int LeadingZeros(uint64_t bits, Type type) {
#if defined(__CUDA_ARCH__)
  return __clzll(static_cast<long long>(bits)) - 64 + 8 * SizeOf(type);
#else
  return std::countl_zero(bits) - 64 + 8 * SizeOf(type);
#endif
}

// Truncates to an integer with `bits` bits beside any sign. NaN becomes 0.
template <Integer T>
RW_SCALAR T Saturated(double x, int bits) {
  const auto highest = static_cast<T>(~uint64_t{0} >> (64 - bits));
  const T lowest = std::is_signed_v<T> ? ~highest : T(0);
  if (x >= static_cast<double>(highest)) return highest;
  if (x <= static_cast<double>(lowest)) return lowest;
  return IsNotANumber(x) ? 0 : static_cast<T>(x);
}

// An inexact result gets an odd last bit, so that rounding it again to a 16-bit float is as good as
// rounding once.
RW_SCALAR float RoundToOdd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || IsNotANumber(x)) return nearest;
  const uint32_t away = std::fabs(nearest) > std::fabs(x) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - away) | 1);
}

}  // namespace ropewalk::tensor::inline portable
