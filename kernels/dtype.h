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
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kBF16 = 30,
};

struct DTypeInfo {
  DType type;
  std::string_view name;
  int block_size;   // values in a block; 1 for floats
  int block_bytes;  // bytes in a block
};

std::span<const DTypeInfo> AllDTypes();
const DTypeInfo& Info(DType type);

inline bool IsQuantized(DType type) { return Info(type).block_size > 1; }

// `columns` must be a multiple of the type's block size.
inline int64_t RowBytes(DType type, int64_t columns) {
  return columns / Info(type).block_size * Info(type).block_bytes;
}

}  // namespace ropewalk
