// Elementary functions built from + - * / alone. The platform's libm may differ in the last bit
// from one machine to the next; these do not.
#pragma once

#include <bit>
#include <cstdint>

#if defined(__CUDACC__)
#define RW_HOST_DEVICE __host__ __device__
#else
#define RW_HOST_DEVICE
#endif

#if defined(__CUDA_ARCH__)
#define RW_UNROLL _Pragma("unroll")
#define RW_KEEP_LOOP _Pragma("unroll 1")
#elif defined(__CUDACC__) || defined(ROPEWALK_NO_UNROLL)
#define RW_UNROLL
#else
#define RW_UNROLL _Pragma("GCC unroll 32")
#endif
#if !defined(RW_KEEP_LOOP)
#define RW_KEEP_LOOP
#endif

namespace ropewalk::inline numeric {

inline constexpr double kLn2 = 0.6931471805599453;
inline constexpr double kTwoPi = 6.283185307179586;
inline constexpr float kLargestHalf = 65504;

// The backends' f32 exponential is 2^power times a Taylor series of the rest. Adding kExpRounder
// rounds the power to an integer, and leaves it, with the exponent's bias, in the low bits. ln 2
// comes in two parts, of which the first multiplies exactly.
inline constexpr float kLog2E = 1.44269504F;
inline constexpr float kExpRounder = 0x1.8p23F + 127;
inline constexpr float kMinusLn2High = -0.693359375F;
inline constexpr float kMinusLn2Low = 2.12194440e-4F;
inline constexpr int kExpDegree = 7;

// A table, since nvcc leaves a loop's product to be worked out at run time.
constexpr float InverseFactorial(int n) {
  constexpr float kInverses[kExpDegree + 1] = {1,         1,          1.0F / 2,   1.0F / 6,
                                               1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040};
  return kInverses[n];
}

// GPT-2's GELU is x * sigmoid(x * (linear + cubic * x^2)), as (1 + tanh(z)) / 2 = sigmoid(2z).
inline constexpr float kGeluLinear = 1.5957691216F;
inline constexpr float kGeluCubic = 0.044715F * kGeluLinear;

// gpt-oss bounds both sides of its gate, and steepens the sigmoid.
inline constexpr float kClampedGateLimit = 7;
inline constexpr float kClampedGateSlope = 1.702F;

// The normal distribution's tail beyond x is t * series(t) * e^(-x^2 / 2), where t is
// 1 / (1 + kTailStep * x), to within 1e-7 (Abramowitz and Stegun, 7.1.26).
inline constexpr float kTailStep = 0.3275911F * 0.70710678F;
constexpr float TailTerm(int power) {
  constexpr float kTerms[] = {0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F,
                              1.061405429F};
  return kTerms[power] / 2;
}

template <typename T>
constexpr T DivideUp(T value, T unit) {
  return (value + unit - 1) / unit;
}

template <typename T>
constexpr T RoundUp(T value, T unit) {
  return DivideUp(value, unit) * unit;
}

// x must be positive, finite and normal.
RW_HOST_DEVICE inline double PortableLog(double x) {
  const auto bits = std::bit_cast<int64_t>(x);
  // x = m * 2^exponent, with m between sqrt(1/2) and sqrt(2).
  const int64_t exponent = (bits - std::bit_cast<int64_t>(0.7071067811865476)) >> 52;
  const auto m = std::bit_cast<double>(bits - exponent * (int64_t{1} << 52));
  const double z = (m - 1) / (m + 1);
  double series = 0;
  for (int k = 21; k >= 1; k -= 2) series = series * (z * z) + 1.0 / k;
  return static_cast<double>(exponent) * kLn2 + 2 * z * series;
}

// |x| must be below 700.
RW_HOST_DEVICE inline double PortableExp(double x) {
  const auto exponent = static_cast<int64_t>(x / kLn2 + (x < 0 ? -0.5 : 0.5));
  const double rest = x - static_cast<double>(exponent) * kLn2;
  double series = 1;
  for (int k = 14; k >= 1; --k) series = 1 + series * rest / k;
  return series * std::bit_cast<double>((exponent + 1023) << 52);
}

// For any x. It is level beyond -200 and 80, and NaN for NaN.
RW_HOST_DEVICE inline float BoundedExp(float x) {
  if (x > -200) return static_cast<float>(PortableExp(x < 80 ? x : 80));
  return x <= -200 ? 0 : x;
}

struct SinCos {
  float sin;
  float cos;
};

// `angle` is in turns, as a 64-bit fraction, so whole turns have already wrapped away exactly.
RW_HOST_DEVICE inline SinCos SinCosOfTurns(uint64_t angle) {
  const uint64_t quadrant = (angle + (uint64_t{1} << 61)) >> 62;
  const auto rest = static_cast<int64_t>(angle - (quadrant << 62));
  const double x = static_cast<double>(rest) * (kTwoPi * 0x1p-64);
  double sine = 1;
  double cosine = 1;
  RW_UNROLL
  for (int k = 12; k >= 2; k -= 2) {
    sine = 1 - sine * (x * x) * (1.0 / (k * (k + 1)));
    cosine = 1 - cosine * (x * x) * (1.0 / (k * (k - 1)));
  }
  const auto s = static_cast<float>(sine * x);
  const auto c = static_cast<float>(cosine);
  const SinCos turned = quadrant % 2 == 0 ? SinCos{s, c} : SinCos{c, -s};
  return quadrant < 2 ? turned : SinCos{-turned.sin, -turned.cos};
}

}  // namespace ropewalk::inline numeric
