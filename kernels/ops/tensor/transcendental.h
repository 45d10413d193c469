// Functions that the math libraries lack, and f32 forms of the common ones that have no branches or
// calls, so that a loop of them vectorizes.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/ops/tensor/arithmetic.h"

namespace ropewalk::tensor::inline portable {

// Complex forms are found by their argument's namespace.
using std::acos, std::acosh, std::asin, std::asinh, std::atan, std::atan2, std::atanh, std::ceil,
    std::cos, std::cosh, std::erf, std::erfc, std::exp, std::floor, std::log, std::sin, std::sinh,
    std::sqrt, std::tan, std::tanh;

// e^x = 2^power * (1 + fraction).
struct SplitExp {
  RW_SCALAR explicit SplitExp(float x) {
    const float shifted = fmaf(x, kLog2E, 0x1.8p23F);
    const float whole = shifted - 0x1.8p23F;
    const float rest = fmaf(whole, kMinusLn2Low, fmaf(whole, kMinusLn2High, x));
    float series = InverseFactorial(kExpDegree);
    RW_UNROLL
    for (int k = kExpDegree - 1; k >= 2; --k) series = fmaf(series, rest, InverseFactorial(k));
    fraction = fmaf(series, rest * rest, rest);
    power = static_cast<int32_t>(std::bit_cast<uint32_t>(shifted) - 0x4B400000U);
  }

  float fraction;
  int32_t power;
};

RW_SCALAR float PowerOfTwo(int32_t power) {
  return std::bit_cast<float>((static_cast<uint32_t>(power) + 127) << 23);
}

template <Inexact T>
RW_SCALAR T Exponential(T x) {
  return exp(x);
}

RW_SCALAR float Exponential(float x) {
  const float above = x < -104.0F ? -104.0F : x;
  const SplitExp split(above > 89.0F ? 89.0F : above);
  // In two steps, to reach both infinity and the subnormals.
  const int32_t half = split.power >> 1;
  return (1 + split.fraction) * PowerOfTwo(half) * PowerOfTwo(split.power - half);
}

// With e^-|x|, which cannot overflow.
template <Real T>
RW_SCALAR T Logistic(T x) {
  const T small = Exponential(-std::fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

RW_SCALAR Complex Logistic(Complex x) { return Ratio(Complex(1), 1.0 + exp(-x)); }

template <Inexact T>
RW_SCALAR T HyperbolicTangent(T x) {
  return tanh(x);
}

RW_SCALAR float HyperbolicTangent(float x) {
  const float size = std::fabs(x);
  const SplitExp split(2 * (size > 10.0F ? 10.0F : size));
  const float scale = PowerOfTwo(split.power);
  const float less_one = fmaf(scale, split.fraction, scale - 1);
  return std::copysign(less_one / (less_one + 2), x);
}

template <Inexact T>
RW_SCALAR T Logarithm(T x) {
  return log(x);
}

RW_SCALAR float Logarithm(float x) {
  const bool subnormal = x < 0x1p-126F;
  const auto bits = std::bit_cast<uint32_t>(subnormal ? x * 0x1p24F : x);
  // x = m * 2^power, with m between sqrt(1/2) and sqrt(2).
  const int32_t power = static_cast<int32_t>(bits - 0x3F3504F3U) >> 23;
  const auto m = std::bit_cast<float>(bits - (static_cast<uint32_t>(power) << 23));
  const float z = (m - 1) / (m + 1);
  const float square = z * z;
  const float series =
      fmaf(fmaf(fmaf(2.0F / 9, square, 2.0F / 7), square, 2.0F / 5), square, 2.0F / 3);
  const float whole = static_cast<float>(power) - (subnormal ? 24.0F : 0.0F);
  const float small = fmaf(whole, -kMinusLn2Low, z * square * series);
  const float value = fmaf(whole, -kMinusLn2High, fmaf(2, z, small));
  const float edge = x == 0 ? -INFINITY : x < 0 ? NAN : x;
  return x > 0 && x < INFINITY ? value : edge;
}

template <Inexact T>
RW_SCALAR T Sine(T x) {
  return sin(x);
}

template <Inexact T>
RW_SCALAR T Cosine(T x) {
  return cos(x);
}

// Coefficients come highest first.
template <typename... Floats>
RW_SCALAR float Polynomial(float x, float sum, Floats... lower) {
  ((sum = fmaf(sum, x, lower)), ...);
  return sum;
}

// Below this, 106 bits of pi are enough to reduce an angle.
RW_SCALAR bool IsModerateAngle(float x) { return std::fabs(x) < 0x1p30F; }

// sin(x + quarters * pi / 2) of a moderate angle.
RW_SCALAR float TurnedSine(float x, uint32_t quarters) {
  const double shifted = fma(double{x}, 0.6366197723675814, 0x1.8p52);
  const double whole = shifted - 0x1.8p52;
  const auto rest = static_cast<float>(
      fma(whole, -6.123233995736766e-17, fma(whole, -1.5707963267948966, double{x})));
  const float square = rest * rest;
  const float sine =
      rest * Polynomial(square, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F);
  const float cosine =
      Polynomial(square, -1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1.0F);
  quarters += static_cast<uint32_t>(std::bit_cast<uint64_t>(shifted));
  const float size = (quarters & 1) != 0 ? cosine : sine;
  return (quarters & 2) != 0 ? -size : size;
}

RW_SCALAR float Sine(float x) { return IsModerateAngle(x) ? TurnedSine(x, 0) : sin(x); }
RW_SCALAR float Cosine(float x) { return IsModerateAngle(x) ? TurnedSine(x, 1) : cos(x); }

RW_SCALAR double ErrorFunction(double x) { return erf(x); }

// Fits of erf(x) / x - 1 below 1, and of log(erfc(x)) from 1 to 4.
RW_SCALAR float ErrorFunction(float x) {
  const float size = std::fabs(x);
  const float near = Polynomial(x * x, 7.87587487e-5F, -8.0168643e-4F, 5.18908724e-3F,
                                -0.0268542115F, 0.112835944F, -0.37612626F, 0.128379166F);
  const float far =
      Polynomial((size > 4 ? 4 : size) - 1, 1.65403704e-4F, -1.74326706e-3F, 9.76860989e-3F,
                 -0.0414208584F, -0.843141258F, -2.63896441F, -1.84960556F);
  const float tail = std::copysign(1 - Exponential(far), x);
  return size < 1 ? fmaf(near, x, x) : tail;
}

template <Real T>
RW_SCALAR T Power(T x, T y) {
  return std::pow(x, y);
}

RW_SCALAR Complex Power(Complex x, Complex y) {
  if (y == Complex(0)) return 1;
  if (x == Complex(0) && y.real() > 0) return 0;
  return exp(Product(y, log(x)));
}

template <Real T>
RW_SCALAR T CubeRoot(T x) {
  return std::cbrt(x);
}

RW_SCALAR Complex CubeRoot(Complex x) {
  const double length = std::cbrt(Magnitude(x));
  const double angle = atan2(x.imag(), x.real()) / 3;
  return {length * cos(angle), angle == 0 ? angle : length * sin(angle)};
}

template <Real T>
RW_SCALAR T ExpMinusOne(T x) {
  return std::expm1(x);
}

RW_SCALAR Complex ExpMinusOne(Complex x) {
  if (!(Magnitude(x) < 1)) return exp(x) - 1.0;
  const double half_sine = sin(x.imag() / 2);
  return {std::expm1(x.real()) * cos(x.imag()) - 2 * half_sine * half_sine,
          exp(x.real()) * sin(x.imag())};
}

template <Real T>
RW_SCALAR T LogOnePlus(T x) {
  return std::log1p(x);
}

RW_SCALAR Complex LogOnePlus(Complex x) {
  if (!(Magnitude(x) < 0.5)) return log(Complex(1 + x.real(), x.imag()));
  return {std::log1p(x.real() * (2 + x.real()) + x.imag() * x.imag()) / 2,
          atan2(x.imag(), 1 + x.real())};
}

// Winitzki's closed form, good to 0.2%, then Halley's method.
RW_SCALAR double InverseErf(double x) {
  constexpr double kHalfRootPi = 0.886226925452758;
  const double size = std::fabs(x);
  if (!(size < 1)) return size == 1 ? x * INFINITY : NAN;
  if (size < 1e-8) return x * kHalfRootPi;
  const double logarithm = std::log1p(-size) + std::log1p(size);
  const double middle = 4.330746750799873 + logarithm / 2;
  const double guess = sqrt(sqrt(middle * middle - logarithm / 0.147) - middle);
  double root = size < 1e-3 ? size * kHalfRootPi : guess;
  for (int step = 0; step < 4; ++step) {
    // Near 1, only the complement has digits left.
    const double error = size < 0.5 ? erf(root) - size : (1 - size) - erfc(root);
    const double newton = error * kHalfRootPi * exp(root * root);
    root -= newton / (1 + root * newton);
  }
  return std::copysign(root, x);
}

}  // namespace ropewalk::tensor::inline portable
