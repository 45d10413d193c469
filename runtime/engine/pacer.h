// Sizes the steps that open streams have to wait for. It goes by the clock, which changes no
// output, since a prompt gives the same bits however it is cut.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>

namespace ropewalk {

class Pacer {
 public:
  static constexpr int kUnlimited = std::numeric_limits<int>::max();

  // A target of 0 sets no limit. Without one, a quicker model gets shorter steps.
  explicit Pacer(std::optional<int> target_ms) : target_ms_(target_ms) {}

  // How many rows a step can hold and end in time.
  int rows() const { return target_ms_ == 0 ? kUnlimited : static_cast<int>(rows_); }

  void Observe(int rows, double seconds) {
    seconds = std::max(seconds, 1e-9);
    quickest_seconds_ = std::min(quickest_seconds_, seconds);
    const double limit = std::max(TargetSeconds(), kWeightReads * quickest_seconds_);
    // Part of a step's cost is fixed, so a quick step shows only that at least this many fit.
    const double fitting = std::min(rows * limit / seconds, kMostRows);
    rows_ = seconds < limit ? std::max(rows_, fitting) : fitting;
  }

 private:
  // The quickest step is about one reading of the weights. Steps that are not several times as
  // long would leave the multipliers waiting for memory.
  static constexpr double kWeightReads = 3;
  static constexpr double kMostRows = 1 << 20;

  double TargetSeconds() const {
    if (target_ms_) return *target_ms_ / 1000.0;
    // A reader does not notice the shorter pause, and does notice more than the longer one.
    return std::clamp(2 * kWeightReads * quickest_seconds_, 0.025, 0.1);
  }

  std::optional<int> target_ms_;
  double quickest_seconds_ = std::numeric_limits<double>::infinity();
  double rows_ = 0;
};

}  // namespace ropewalk
