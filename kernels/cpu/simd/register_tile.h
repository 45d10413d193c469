// The inner loop of every product but those of quantized weights. A SIMD lane is an output, so no
// sum crosses lanes, and each is added in order from zero.
#pragma once

#include <cstdint>
#include <cstring>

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

  static HWY_INLINE Vector Zero() { return hn::Zero(hn::ScalableTag<T>()); }
  static HWY_INLINE Vector Total(Vector sum) { return sum; }
  static HWY_INLINE T WordAt(const T* value) { return *value; }
  static HWY_INLINE Vector Load(const T* values) { return hn::Load(hn::ScalableTag<T>(), values); }
  static HWY_INLINE Vector MulAdd(Vector a, Vector b, Vector sum) {
    if constexpr (std::is_floating_point_v<T>) {
      return hn::MulAdd(a, b, sum);
    } else {
      return a * b + sum;
    }
  }
};

// Exact dot products of 16-bit codes, two at a step.
struct PairLanes {
  using Value = int16_t;
  using Word = int32_t;
  static constexpr int kDepth = 2;

#if HWY_TARGET == HWY_NEON
  // A pair's products stay apart until the end.
  struct Vector {
    int32x4_t low, high;
  };
  static HWY_INLINE Vector Zero() { return {vdupq_n_s32(0), vdupq_n_s32(0)}; }
  static HWY_INLINE Vector MulAdd(Ints a, Ints b, Vector sum) {
    const int16x8_t x = vreinterpretq_s16_s32(a.raw);
    const int16x8_t y = vreinterpretq_s16_s32(b.raw);
    return {vmlal_s16(sum.low, vget_low_s16(x), vget_low_s16(y)), vmlal_high_s16(sum.high, x, y)};
  }
  static HWY_INLINE Ints Total(Vector sum) { return Ints(vpaddq_s32(sum.low, sum.high)); }
#else
  // Of 32-bit lanes. GCC would carry a sum of another type through its loop twice, and spill.
  using Vector = int32_t __attribute__((vector_size(4 * kLanes)));
  static HWY_INLINE Vector Zero() { return Vector{}; }
  static HWY_INLINE Vector MulAdd(Ints a, Ints b, Vector sum) {
#if HWY_TARGET == HWY_AVX3_DL
    // The intrinsic does not compile under Highway's target attributes.
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a.raw), "v"(b.raw));
#else
#if HWY_TARGET == HWY_AVX2
    sum += reinterpret_cast<Vector>(_mm256_madd_epi16(a.raw, b.raw));
#else
    sum += reinterpret_cast<Vector>(_mm512_madd_epi16(a.raw, b.raw));
#endif
    // Keeps the compiler from regrouping the additions, which spills registers.
    asm("" : "+v"(sum));
#endif
    return sum;
  }
  static HWY_INLINE Ints Total(Vector sum) { return {reinterpret_cast<decltype(Ints::raw)>(sum)}; }
#endif

  static HWY_INLINE Word WordAt(const int16_t* pair) {
    Word word;
    std::memcpy(&word, pair, sizeof(word));
    return word;
  }
  static HWY_INLINE Ints Load(const int16_t* pairs) {
    return hn::BitCast(kI32, hn::Load(kI16, pairs));
  }
  static HWY_INLINE Ints Load(const int8_t* pairs) {
    const hn::Rebind<int8_t, decltype(kI16)> bytes;
    return hn::BitCast(kI32, hn::PromoteTo(kI16, hn::LoadU(bytes, pairs)));
  }
};

// The most rows of two vectors that fit in the registers.
inline constexpr int kMostTileRows = kRegisters == 16 ? 6 : 12;
inline constexpr int kMostPairRows = HWY_TARGET == HWY_NEON ? 6 : kMostTileRows;

template <typename Lanes, int kRows, int kVectors>
class RegisterTile {
 public:
  HWY_INLINE RegisterTile() {
    RW_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) sums_[i / kVectors][i % kVectors] = Lanes::Zero();
  }

  // Adds word(row, step) * vector(v, step) for each step.
  template <typename GetWord, typename GetVector>
  HWY_INLINE void Add(int64_t begin, int64_t end, const GetWord& word, const GetVector& vector) {
    const hn::ScalableTag<typename Lanes::Word> words;
    for (int64_t step = begin; step < end; ++step) {
      hn::Vec<decltype(words)> loaded[kVectors];
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) loaded[v] = vector(v, step);
      RW_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto spread = hn::Set(words, word(row, step));
        RW_UNROLL
        for (int v = 0; v < kVectors; ++v)
          sums_[row][v] = Lanes::MulAdd(spread, loaded[v], sums_[row][v]);
      }
    }
  }

  // Calls visit(row, v, sum), with a vector of words. If that branches, GCC spills in the loop.
  template <typename Visit>
  HWY_INLINE void ForEach(const Visit& visit) const {
    RW_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      visit(i / kVectors, i % kVectors, Lanes::Total(sums_[i / kVectors][i % kVectors]));
  }

 private:
  typename Lanes::Vector sums_[kRows][kVectors];
};

// A tile's whole life, for steps that come in one run.
template <typename Lanes, int kRows, int kVectors, typename GetWord, typename GetVector,
          typename Finish>
HWY_INLINE void MultiplyTile(int64_t begin, int64_t end, const GetWord& word,
                             const GetVector& vector, const Finish& finish) {
  RegisterTile<Lanes, kRows, kVectors> tile;
  tile.Add(begin, end, word, vector);
  tile.ForEach(finish);
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
