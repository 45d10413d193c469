// The one table from a writable weight type to the struct that holds a block of it.
#pragma once

#include <cstdint>

#include "kernels/blocks.h"
#include "kernels/dtype.h"

namespace ropewalk {

// A float is a block of one value.
struct BlockF32 {
  static constexpr int kSize = 1;
  float value;
};

struct BlockF16 {
  static constexpr int kSize = 1;
  uint16_t bits;
};

struct BlockBF16 {
  static constexpr int kSize = 1;
  uint16_t bits;
};

// Calls `visit` with a zeroed block of the type.
template <typename Visitor>
void VisitBlockType(DType type, const Visitor& visit) {
  // clang-format off
  switch (type) {
    case DType::kF32: return visit(BlockF32{});
    case DType::kF16: return visit(BlockF16{});
    case DType::kBF16: return visit(BlockBF16{});
    case DType::kQ8_0: return visit(BlockQ8_0{});
    case DType::kQ4_0: return visit(BlockQ4_0{});
    case DType::kQ4_1: return visit(BlockQ4_1{});
    case DType::kQ5_0: return visit(BlockQ5_0{});
    case DType::kQ5_1: return visit(BlockQ5_1{});
    case DType::kQ4_K: return visit(BlockQ4_K{});
    case DType::kQ5_K: return visit(BlockQ5_K{});
    case DType::kQ6_K: return visit(BlockQ6_K{});
    default: return;
  }
  // clang-format on
}

}  // namespace ropewalk
