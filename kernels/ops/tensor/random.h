// Random numbers that depend on the seed and the element's place alone. They use only arithmetic
// that IEEE 754 defines exactly, so both backends give the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ops/sampling.h"
#include "kernels/ops/tensor/arithmetic.h"
#include "kernels/ops/tensor/kernel.h"

namespace ropewalk::tensor::inline portable {

struct RandomKernel {
  std::byte* output = nullptr;
  uint64_t seed = 0;
  // Integers: `span` values from `lowest` on, where a span of 0 stands for 2^64.
  uint64_t lowest = 0;
  uint64_t span = 0;
  // Floats: from `first` up to `second`, which the type holds exactly; or the mean and deviation.
  double first = 0;
  double second = 0;
  Type type = Type::kF32;  // not complex
  bool normal = false;
};

// Box and Muller's transform, with the angle kept within a quarter turn and the sign drawn apart.
RW_SCALAR double StandardNormal(uint64_t radius_bits, uint64_t angle_bits) {
  const double uniform = (static_cast<double>(radius_bits >> 12) + 0.5) * 0x1p-52;
  const double angle = static_cast<double>(angle_bits >> 11) * 0x1p-53 * (kTwoPi / 4);
  double sine = 1;
  for (int k = 22; k >= 2; k -= 2) sine = 1 - sine * (angle * angle) * (1.0 / (k * (k + 1)));
  const double size = std::sqrt(-2 * PortableLog(uniform)) * (sine * angle);
  return (angle_bits & 1) != 0 ? -size : size;
}

template <typename E>
RW_SCALAR typename E::Wide RoundedTo(E, double value) {
  if constexpr (sizeof(typename E::Stored) == 2) {
    return E::Widen(E::Narrow(RoundToOdd(value)));
  } else {
    return static_cast<typename E::Wide>(value);
  }
}

RW_SCALAR void RunItem(const RandomKernel& kernel, int64_t item) {
  const PhiloxWords words = Philox(
      {static_cast<uint32_t>(item), static_cast<uint32_t>(item >> 32), kernel.normal ? 1U : 0U, 0},
      kernel.seed);
  const uint64_t bits = uint64_t{words.w0} << 32 | words.w1;
  const double uniform = static_cast<double>(bits >> 11) * 0x1p-53;
  const double real =
      kernel.normal
          ? kernel.first + kernel.second * StandardNormal(bits, uint64_t{words.w2} << 32 | words.w3)
          : kernel.first * (1 - uniform) + kernel.second * uniform;
  VisitType(kernel.type, [&](auto element) {
    using Wide = typename decltype(element)::Wide;
    if constexpr (Integer<Wide>) {
      const auto scaled = static_cast<uint64_t>(static_cast<__uint128_t>(bits) * kernel.span >> 64);
      const uint64_t value = kernel.lowest + (kernel.span == 0 ? bits : scaled);
      Store(element, static_cast<Wide>(value), kernel.output, item);
    } else if constexpr (Real<Wide>) {
      const Wide value = RoundedTo(element, real);
      // What rounds up to the open end goes round to the closed one.
      const bool outside = !kernel.normal && !(value >= kernel.first && value < kernel.second);
      Store(element, outside ? static_cast<Wide>(kernel.first) : value, kernel.output, item);
    }
  });
}

}  // namespace ropewalk::tensor::inline portable
