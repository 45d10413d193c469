// The types that weights are stored in.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ropewalk::inline quant {

// The one list of types, each with GGUF's number for it. A type's values lie in a struct
// Block<name>, and whatever works on weights reaches that through kernels/quant/block_types.h.
// clang-format off
#define RW_WRITABLE_DTYPES(X) \
  X(F32, 0) X(F16, 1) X(BF16, 30) \
  X(Q8_0, 8) X(Q4_0, 2) X(Q4_1, 3) X(Q5_0, 6) X(Q5_1, 7) X(Q4_K, 12) X(Q5_K, 13) X(Q6_K, 14)
#define RW_DTYPES(X) \
  RW_WRITABLE_DTYPES(X) \
  X(Q2_K, 10) X(Q3_K, 11) X(IQ1_S, 19) X(IQ1_M, 29) X(IQ2_XXS, 16) X(IQ2_XS, 17) X(IQ2_S, 22) \
  X(IQ3_XXS, 18) X(IQ3_S, 21) X(IQ4_NL, 20) X(IQ4_XS, 23) X(MXFP4, 39)
// clang-format on

enum class DType : uint32_t {
#define RW_ENUMERATOR(name, number) k##name = (number),
  RW_DTYPES(RW_ENUMERATOR)
#undef RW_ENUMERATOR
};

struct DTypeInfo {
  DType type;
  std::string_view name;
  int block_size;   // values in a block; 1 for floats
  int block_bytes;  // bytes in a block
};

std::span<const DTypeInfo> AllDTypes();
// Those that values can be encoded as.
std::span<const DTypeInfo> WritableDTypes();
const DTypeInfo& Info(DType type);

inline bool IsQuantized(DType type) { return Info(type).block_size > 1; }

constexpr bool IsHalf(DType type) { return type == DType::kF16 || type == DType::kBF16; }

// `columns` must be a multiple of the type's block size.
inline int64_t RowBytes(DType type, int64_t columns) {
  return columns / Info(type).block_size * Info(type).block_bytes;
}

}  // namespace ropewalk::inline quant
