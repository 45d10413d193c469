// The types of a tensor's elements.
#pragma once

#include <cstdint>

namespace ropewalk::tensor::inline portable {

// In the order of promotion: by kind, then by width.
enum class Type : uint8_t {
  kU8,
  kU16,
  kU32,
  kU64,
  kS8,
  kS16,
  kS32,
  kS64,
  kBF16,
  kF16,
  kF32,
  kF64,
  kC64,
  kC128
};
inline constexpr int kTypeCount = 14;

inline constexpr int kMaxRank = 16;

constexpr bool IsUnsigned(Type type) { return type <= Type::kU64; }
constexpr bool IsInteger(Type type) { return type <= Type::kS64; }
constexpr bool IsSigned(Type type) { return IsInteger(type) && !IsUnsigned(type); }
constexpr bool IsComplex(Type type) { return type >= Type::kC64; }
constexpr bool IsFloat(Type type) { return !IsInteger(type) && !IsComplex(type); }

// In bytes.
constexpr int SizeOf(Type type) {
  if (IsInteger(type)) return 1 << (static_cast<int>(type) % 4);
  if (type <= Type::kF16) return 2;
  return type == Type::kF32 ? 4 : type == Type::kC128 ? 16 : 8;
}

// As Nx.Type.merge: the later kind wins at its own width, but s holds u and c holds f.
constexpr Type Promote(Type a, Type b) {
  const Type low = a < b ? a : b;
  const Type high = a < b ? b : a;
  if (IsUnsigned(low) && IsSigned(high) && SizeOf(low) >= SizeOf(high)) {
    return low == Type::kU8 ? Type::kS16 : low == Type::kU16 ? Type::kS32 : Type::kS64;
  }
  return low == Type::kF64 && high == Type::kC64 ? Type::kC128 : high;
}

constexpr Type ToFloating(Type type) { return IsInteger(type) ? Type::kF32 : type; }

constexpr Type ToComplex(Type type) { return Promote(type, Type::kC64); }

constexpr Type ToReal(Type type) {
  return type == Type::kC128 ? Type::kF64 : type == Type::kC64 ? Type::kF32 : ToFloating(type);
}

}  // namespace ropewalk::tensor::inline portable
