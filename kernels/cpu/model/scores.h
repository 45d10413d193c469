// The sampler's working copy of a row of logits.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "kernels/cpu/simd/table.h"
#include "kernels/cpu/simd/vectors.h"
#include "kernels/ops/sampling.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

inline constexpr float kDropped = -std::numeric_limits<float>::infinity();

// Calls visit(index) in order for each value above `floor`, which the visitor may raise. The size
// is a multiple of 32.
template <typename Visit>
HWY_INLINE void ForEachAbove(const float* values, int size, const float& floor,
                             const Visit& visit) {
  for (int first = 0; first < size; first += 32) {
    uint32_t above = 0;
    RW_UNROLL
    for (int i = 0; i < 32; i += kLanes) {
      uint8_t bits[8] = {};
      const Floats value = hn::Load(kF32, values + first + i);
      hn::StoreMaskBits(kF32, hn::Gt(value, hn::Set(kF32, floor)), bits);
      above |= (bits[0] | uint32_t{bits[1]} << 8) << i;
    }
    for (; above != 0; above &= above - 1) {
      const int index = first + std::countr_zero(above);
      if (values[index] > floor) visit(index);
    }
  }
}

// A score for each token, and the best score of each group of tokens, so that a search reads few of
// the groups. Both rows are padded with kDropped to a multiple of 32.
class Scores {
 public:
  static_assert(kNoiseGroup == 32, "a padded row is whole groups");

  // The scores are unset until the first Fill.
  Scores(int size, const SamplerScratch& scratch)
      : scores_(scratch.scores),
        maxima_(scratch.maxima),
        padded_size_(static_cast<int>(Rows::Stride(size))),
        padded_groups_(static_cast<int>(Rows::Stride(padded_size_ / kNoiseGroup))) {
    std::fill(maxima_ + padded_size_ / kNoiseGroup, maxima_ + padded_groups_, kDropped);
  }

  int padded_size() const { return padded_size_; }
  int padded_groups() const { return padded_groups_; }
  const float* maxima() const { return maxima_; }
  float operator[](int token) const { return scores_[token]; }
  HWY_INLINE Floats From(int token) const { return hn::Load(kF32, scores_ + token); }

  // Sets every vector of scores to scores_from(its first token).
  template <typename ScoresFrom>
  HWY_INLINE void Fill(const ScoresFrom& scores_from) {
    // A vector store might alias the members.
    float* const scores = scores_;
    float* const maxima = maxima_;
    for (int first = 0, size = padded_size_; first < size; first += kNoiseGroup) {
      maxima[first / kNoiseGroup] = GroupMax(first, [&](int token) RW_INLINE_LAMBDA {
        const Floats score = scores_from(token);
        hn::Store(score, kF32, scores + token);
        return score;
      });
    }
  }

  void Set(int token, float score) {
    scores_[token] = score;
    const int group = token / kNoiseGroup;
    maxima_[group] = GroupMax(group * kNoiseGroup, [&](int i) RW_INLINE_LAMBDA { return From(i); });
  }

  // Calls visit(token) in order for each score above `floor`, which the visitor may raise.
  template <typename Visit>
  HWY_INLINE void ForEachTokenAbove(const float& floor, const Visit& visit) const {
    ForEachAbove(maxima_, padded_groups_, floor, [&](int group) RW_INLINE_LAMBDA {
      const int first = group * kNoiseGroup;
      ForEachAbove(scores_ + first, kNoiseGroup, floor,
                   [&](int i) RW_INLINE_LAMBDA { visit(first + i); });
    });
  }

  RankedToken Best() const {
    RankedToken best = {kDropped, 0};
    ForEachTokenAbove(best.score, [&](int token) { best = {scores_[token], token}; });
    return best;
  }

 private:
  template <typename ScoresFrom>
  HWY_INLINE static float GroupMax(int first, const ScoresFrom& scores_from) {
    Floats max = scores_from(first);
    RW_UNROLL
    for (int i = kLanes; i < kNoiseGroup; i += kLanes) max = hn::Max(max, scores_from(first + i));
    return hn::GetLane(hn::MaxOfLanes(kF32, max));
  }

  float* scores_;
  float* maxima_;
  int padded_size_;
  int padded_groups_;
};

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
