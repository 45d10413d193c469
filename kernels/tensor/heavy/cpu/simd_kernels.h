// The single-threaded pieces that are compiled once for each instruction set, from simd/. Every set
// gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/tensor/heavy/product.h"

namespace ropewalk::heavy {

enum class Update { kStore, kAdd, kSubtract };

// A block of a product has at most this many bytes of results in a row.
inline constexpr int kBlockRowBytes = 1024;
// A sum may be cut at multiples of this without changing its bits.
inline constexpr int kDepthUnit = 1024;
// Rows go fastest in multiples of this.
inline constexpr int kRowUnit = 12;

struct alignas(64) ProductScratch {
  static constexpr int kSteps = 256;
  std::byte b[kSteps * kBlockRowBytes];
  std::byte a[kRowUnit * (kSteps * sizeof(double) + 64)];
};

struct SimdKernels {
  // One matrix of the batch.
  void (*multiply_block)(const Product& block, Update update, ProductScratch& scratch);
  void (*softmax)(const float* from, int64_t length, float* to);
};

}  // namespace ropewalk::heavy
