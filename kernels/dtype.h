// The types that weights are stored in.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace ropewalk {

// The values are GGUF's type numbers.
enum class DType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kIQ2_XXS = 16,
  kIQ2_XS = 17,
  kIQ3_XXS = 18,
  kIQ1_S = 19,
  kIQ4_NL = 20,
  kIQ3_S = 21,
  kIQ2_S = 22,
  kIQ4_XS = 23,
  kIQ1_M = 29,
  kBF16 = 30,
  kMXFP4 = 39,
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

// `columns` must be a multiple of the type's block size.
inline int64_t RowBytes(DType type, int64_t columns) {
  return columns / Info(type).block_size * Info(type).block_bytes;
}

}  // namespace ropewalk
