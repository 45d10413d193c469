// The rows of functors.inc as types.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/ops/tensor/code.h"
#include "kernels/ops/tensor/transcendental.h"

namespace ropewalk::tensor::inline portable {

template <Opcode>
struct Functor;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RW_FUNCTOR(name, Takes, ...)                                                   \
  template <>                                                                          \
  struct Functor<Opcode::k##name> {                                                    \
    template <Takes T>                                                                 \
    RW_SCALAR static auto Of(T x, [[maybe_unused]] T y, [[maybe_unused]] int32_t flag, \
                             [[maybe_unused]] Type type) {                             \
      return __VA_ARGS__;                                                              \
    }                                                                                  \
  };
// NOLINTEND(bugprone-macro-parentheses)
#include "kernels/ops/tensor/functors.inc"
#undef RW_FUNCTOR

template <Opcode kOpcode, typename T>
concept Takes = requires(T x) { Functor<kOpcode>::Of(x, x, 0, Type()); };

template <Opcode kOpcode, typename T>
using ValueOf = decltype(Functor<kOpcode>::Of(T(), T(), 0, Type()));

// A truth value is held as the int32_t 0 or 1.
template <Opcode kOpcode, typename T>
using ResultOf =
    std::conditional_t<std::is_same_v<ValueOf<kOpcode, T>, bool>, int32_t, ValueOf<kOpcode, T>>;

constexpr bool NeedsDivisor(Opcode opcode) {
  return opcode == Opcode::kQuotient || opcode == Opcode::kRemainder;
}

constexpr bool NeedsCount(Opcode opcode) {
  return opcode == Opcode::kPow || opcode == Opcode::kLeftShift || opcode == Opcode::kRightShift;
}

template <Opcode kOpcode, typename T>
inline constexpr bool kMayFault =
    Integer<T> && (NeedsDivisor(kOpcode) || (NeedsCount(kOpcode) && std::is_signed_v<T>));

// Whether y, the second operand, is an error.
template <Opcode kOpcode, Integer T>
RW_SCALAR bool Refuses(T y) {
  return NeedsDivisor(kOpcode) ? y == 0 : IsNegative(y);
}

}  // namespace ropewalk::tensor::inline portable
