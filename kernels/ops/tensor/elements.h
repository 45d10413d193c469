// How each type lies in memory, and what it is widened to.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#if defined(__CUDACC__)
#include <cuda/std/complex>
#else
#include <complex>
#endif

#include "kernels/numeric/half.h"
#include "kernels/numeric/math.h"
#include "kernels/ops/tensor/type.h"

#define RW_SCALAR RW_HOST_DEVICE inline

namespace ropewalk::tensor::inline portable {

#if defined(__CUDACC__)
using Complex = ::cuda::std::complex<double>;
#else
using Complex = std::complex<double>;
#endif

template <typename T>
concept Integer = std::integral<T>;
template <typename T>
concept Real = std::floating_point<T>;
template <typename T>
concept ComplexNumber = std::same_as<T, Complex>;
template <typename T>
concept Ordered = Integer<T> || Real<T>;
template <typename T>
concept Inexact = Real<T> || ComplexNumber<T>;
template <typename T>
concept Number = Integer<T> || Inexact<T>;

template <typename StoredType, typename WideType>
struct CastElement {
  using Stored = StoredType;
  using Wide = WideType;
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): s8 is a number.
  RW_SCALAR static Wide Widen(Stored value) { return value; }
  RW_SCALAR static Stored Narrow(Wide value) { return static_cast<Stored>(value); }
};

// clang-format off
template <Type> struct Element;
template <> struct Element<Type::kU8> : CastElement<uint8_t, int32_t> {};
template <> struct Element<Type::kU16> : CastElement<uint16_t, int32_t> {};
template <> struct Element<Type::kU32> : CastElement<uint32_t, uint64_t> {};
template <> struct Element<Type::kU64> : CastElement<uint64_t, uint64_t> {};
template <> struct Element<Type::kS8> : CastElement<int8_t, int32_t> {};
template <> struct Element<Type::kS16> : CastElement<int16_t, int32_t> {};
template <> struct Element<Type::kS32> : CastElement<int32_t, int32_t> {};
template <> struct Element<Type::kS64> : CastElement<int64_t, int64_t> {};
template <> struct Element<Type::kF32> : CastElement<float, float> {};
template <> struct Element<Type::kF64> : CastElement<double, double> {};
template <> struct Element<Type::kC128> : CastElement<Complex, Complex> {};
// clang-format on

template <>
struct Element<Type::kBF16> {
  using Stored = uint16_t;
  using Wide = float;
  RW_SCALAR static Wide Widen(Stored value) { return BFloatToFloat(value); }
  RW_SCALAR static Stored Narrow(Wide value) { return FloatToBFloat(value); }
};

template <>
struct Element<Type::kF16> {
  using Stored = uint16_t;
  using Wide = float;
  RW_SCALAR static Wide Widen(Stored value) { return HalfToFloat(value); }
  RW_SCALAR static Stored Narrow(Wide value) { return FloatToHalf(value); }
};

template <>
struct Element<Type::kC64> {
  struct Stored {
    float real, imag;
  };
  using Wide = Complex;
  RW_SCALAR static Wide Widen(Stored value) { return {value.real, value.imag}; }
  RW_SCALAR static Stored Narrow(Wide value) {
    return {static_cast<float>(value.real()), static_cast<float>(value.imag())};
  }
};

template <Type kType, typename Wide>
RW_SCALAR Wide Narrowed(Wide value) {
  return Element<kType>::Widen(Element<kType>::Narrow(value));
}

template <>
RW_SCALAR Complex Narrowed<Type::kC64>(Complex value) {
  // Otherwise GCC 12 pairs the parts in a vector, and then drops the round trip.
  const volatile auto real = static_cast<float>(value.real());
  const volatile auto imag = static_cast<float>(value.imag());
  return {real, imag};
}

template <typename E>
RW_SCALAR typename E::Wide Load(E, const std::byte* data, int64_t index) {
  return E::Widen(reinterpret_cast<const typename E::Stored*>(data)[index]);
}

template <typename E>
RW_SCALAR void Store(E, typename E::Wide value, std::byte* data, int64_t index) {
  reinterpret_cast<typename E::Stored*>(data)[index] = E::Narrow(value);
}

// Calls visit(Element<type>()).
template <typename Visit>
RW_HOST_DEVICE constexpr auto VisitType(Type type, const Visit& visit) {
  // clang-format off
  switch (type) {
    case Type::kU8: return visit(Element<Type::kU8>());
    case Type::kU16: return visit(Element<Type::kU16>());
    case Type::kU32: return visit(Element<Type::kU32>());
    case Type::kU64: return visit(Element<Type::kU64>());
    case Type::kS8: return visit(Element<Type::kS8>());
    case Type::kS16: return visit(Element<Type::kS16>());
    case Type::kS32: return visit(Element<Type::kS32>());
    case Type::kS64: return visit(Element<Type::kS64>());
    case Type::kBF16: return visit(Element<Type::kBF16>());
    case Type::kF16: return visit(Element<Type::kF16>());
    case Type::kF32: return visit(Element<Type::kF32>());
    case Type::kF64: return visit(Element<Type::kF64>());
    case Type::kC64: return visit(Element<Type::kC64>());
    default: return visit(Element<Type::kC128>());
  }
  // clang-format on
}

// Calls visit(T()) with the C++ type of a wide type.
template <typename Visit>
RW_HOST_DEVICE constexpr auto VisitWide(Type wide, const Visit& visit) {
  // clang-format off
  switch (wide) {
    case Type::kS32: return visit(int32_t{});
    case Type::kS64: return visit(int64_t{});
    case Type::kU64: return visit(uint64_t{});
    case Type::kF32: return visit(float{});
    case Type::kF64: return visit(double{});
    default: return visit(Complex{});
  }
  // clang-format on
}

}  // namespace ropewalk::tensor::inline portable
