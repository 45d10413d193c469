// The inner loop of every product but those of quantized weights. A SIMD lane is an output, so no
// sum crosses lanes, and each is added in order from zero.
#pragma once

#include "kernels/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

// A step is one multiply-add instruction's share of the summed axis: kDepth values, which fill one
// Word.
template <typename T>
struct PlainLanes {
  using Value = T;
  using Word = T;
  using Vector = hn::Vec<hn::ScalableTag<T>>;
  static constexpr int kDepth = 1;

  static HWY_INLINE Vector MulAdd(Vector a, Vector b, Vector sum) {
    if constexpr (std::is_floating_point_v<T>) {
      return hn::MulAdd(a, b, sum);
    } else {
      return a * b + sum;
    }
  }
};

// The most rows of two vectors that fit in the registers.
inline constexpr int kMostTileRows = kRegisters == 16 ? 6 : 12;

// Sums word(row, step) * vector(v, step) over the steps, and calls finish(row, v, sum).
template <typename Lanes, int kRows, int kVectors, typename GetWord, typename GetVector,
          typename Finish>
HWY_INLINE void MultiplyTile(int64_t begin, int64_t end, const GetWord& word,
                             const GetVector& vector, const Finish& finish) {
  const hn::ScalableTag<typename Lanes::Word> words;
  typename Lanes::Vector sums[kRows][kVectors];
  RW_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(words);
  for (int64_t step = begin; step < end; ++step) {
    typename Lanes::Vector loaded[kVectors];
    RW_UNROLL
    for (int v = 0; v < kVectors; ++v) loaded[v] = vector(v, step);
    RW_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto spread = hn::Set(words, word(row, step));
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[row][v] = Lanes::MulAdd(spread, loaded[v], sums[row][v]);
    }
  }
  RW_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i)
    finish(i / kVectors, i % kVectors, sums[i / kVectors][i % kVectors]);
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
