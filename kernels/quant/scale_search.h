// Finds the evenly spaced levels that best stand for a small group of weights.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace ropewalk::inline quant {

// value = scale * code + offset
struct LevelRange {
  float scale = 0;
  float offset = 0;
};

inline float Inverse(float scale) { return scale == 0 ? 0 : 1 / scale; }

// Sums run in four fixed lanes with no fused operation, so every machine picks the same levels.
template <int kCount>
class ScaleSearch {
 public:
  // Codes run from `lowest` to `highest`. Each value's squared error counts by its importance.
  ScaleSearch(const float* values, const float* importance, int lowest, int highest)
      : lowest_(lowest), highest_(highest) {
    std::memcpy(importance_.data(), importance, sizeof(importance_));
    std::memcpy(values_.data(), values, sizeof(values_));
    Lanes low = values_[0];
    Lanes high = values_[0];
    for (const Lanes& x : values_) {
      low = x < low ? x : low;
      high = x > high ? x : high;
    }
    min_ = std::min({low[0], low[1], low[2], low[3]});
    max_ = std::max({high[0], high[1], high[2], high[3]});
  }

  // Levels through zero. The peak goes on the negative side, which has one code more. Each try
  // aims it at another point near the last code, rounds, and refits the scale by least squares.
  LevelRange FitCentered() const {
    const float peak = -min_ > max_ ? min_ : max_;
    LevelRange best;
    float best_gain = 0;
    for (int step = -3; step <= 8; ++step) {
      const Sums sums = Round({peak / (lowest_ + 0.25F * step), 0});
      const float scale = sums.code_value / sums.code_code;
      if (scale * sums.code_value > best_gain) {
        best = {scale, 0};
        best_gain = scale * sums.code_value;
      }
    }
    return best;
  }

  // Levels with an offset of at most zero, for codes that start at zero. Each try lets the
  // two extreme values lie a little beyond or short of the end codes, rounds, and refits.
  LevelRange FitShifted() const {
    const float low = std::min(min_, 0.0F);
    Best best{{(max_ - low) / highest_, low}};
    best.error = Error(best.levels);
    for (const float below : {-0.25F, 0.0F, 0.25F, 0.5F}) {
      for (const float above : {-0.25F, 0.125F, 0.5F}) {
        const float scale = (max_ - low) / (highest_ + below + above);
        Consider(Refit({scale, low + below * scale}), best);
      }
    }
    Consider(Refit(best.levels), best);
    return best.levels;
  }

  // The sum of squared errors when each value takes its nearest level.
  float Error(LevelRange levels) const {
    const float inverse = Inverse(levels.scale);
    Lanes sum = {};
    for (int i = 0; i < kCount / 4; ++i) {
      const Lanes shifted = values_[i] - levels.offset;
      const Lanes error = Nearest(shifted * inverse) * levels.scale - shifted;
      sum += importance_[i] * error * error;
    }
    return Total(sum);
  }

  // Writes each value's nearest code, less the lowest code.
  void Assign(LevelRange levels, int* codes) const {
    const float inverse = Inverse(levels.scale);
    for (const Lanes& x : values_) {
      const Lanes code = Nearest((x - levels.offset) * inverse) - lowest_;
      for (int lane = 0; lane < 4; ++lane) *codes++ = static_cast<int>(code[lane]);
    }
  }

 private:
  using Lanes [[gnu::vector_size(16)]] = float;

  struct Sums {
    float one, value, code, code_code, code_value;  // each weighted by importance
  };

  struct Best {
    LevelRange levels;
    float error = 0;
  };

  static float Total(Lanes x) { return (x[0] + x[1]) + (x[2] + x[3]); }

  // NaN becomes the lowest code.
  Lanes Nearest(Lanes x) const {
    constexpr float kNoFraction = 0x1.8p23F;
    x = x > lowest_ ? x : lowest_;
    x = x < highest_ ? x : highest_;
    return (x + kNoFraction) - kNoFraction;
  }

  Sums Round(LevelRange levels) const {
    const float inverse = Inverse(levels.scale);
    Lanes one = {}, value = {}, code = {}, code_code = {}, code_value = {};
    for (int i = 0; i < kCount / 4; ++i) {
      const Lanes nearest = Nearest((values_[i] - levels.offset) * inverse);
      const Lanes weighted = importance_[i] * nearest;
      one += importance_[i];
      value += importance_[i] * values_[i];
      code += weighted;
      code_code += weighted * nearest;
      code_value += weighted * values_[i];
    }
    return {Total(one), Total(value), Total(code), Total(code_code), Total(code_value)};
  }

  LevelRange Refit(LevelRange levels) const {
    const Sums sums = Round(levels);
    const float scale = (sums.one * sums.code_value - sums.code * sums.value) /
                        (sums.one * sums.code_code - sums.code * sums.code);
    const float offset = (sums.value - scale * sums.code) / sums.one;
    if (offset <= 0) return {scale, offset};
    return {sums.code_value / sums.code_code, 0};
  }

  // A refit of equal codes divides by zero; its error is then not a number, and it loses.
  void Consider(LevelRange levels, Best& best) const {
    if (const float error = Error(levels); error < best.error) best = {levels, error};
  }

  std::array<Lanes, kCount / 4> values_, importance_;
  float lowest_, highest_;
  float min_, max_;
};

}  // namespace ropewalk::inline quant
