// What a guessed token costs, and whether it is worth that.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

namespace ropewalk::engine {

// A step is taken to cost one unit for each row, and a fixed number for reading the weights. That
// number depends on the device, the threads and the model, so it is learned from the steps' times:
// wherever one has the same sequences as the last, and more or fewer drafts.
class StepCosts {
 public:
  // Nothing is learned if the fixed cost is `known`.
  StepCosts(double first_guess, std::optional<double> known)
      : learns_(!known), fixed_(known.value_or(first_guess)) {
    Learn(1, 1 + kGuessRows, (fixed_ + 1 + kGuessRows) / (fixed_ + 1));
  }

  double fixed() const { return fixed_; }
  // Of one round of a prediction head.
  double head() const { return head_share_ * (fixed_ + 1); }

  // `sequences` is 0 for a step with a prompt, whose rows cost less.
  void Observe(int sequences, int rows, double seconds) {
    Timed fewer = std::exchange(last_, {sequences, rows, seconds});
    Timed more = last_;
    if (!learns_ || sequences == 0 || fewer.sequences != sequences || fewer.rows == rows) return;
    if (more.rows < fewer.rows) std::swap(more, fewer);
    Learn(fewer.rows, more.rows, more.seconds / std::max(fewer.seconds, 1e-9));
    const double fixed = weighted_rows_ / std::max(growth_, 1e-9);
    fixed_ = std::clamp(fixed, kLeastFixed, kMostFixed);
  }
  void ObserveHead(double seconds) {
    if (!learns_ || last_.sequences == 0) return;
    const double share = seconds / last_.seconds * (fixed_ + last_.rows) / (fixed_ + 1);
    head_share_ += (std::min(share, 1.0) - head_share_) * kWeight;
  }

 private:
  static constexpr int kGuessRows = 16;
  static constexpr double kLeastFixed = 2;
  static constexpr double kMostFixed = 64;
  static constexpr double kNoise = 0.25;  // of a step's time
  static constexpr double kWeight = 1.0 / 64;

  struct Timed {
    int sequences = 0;
    int rows = 0;
    double seconds = 0;
  };

  // (fixed + more) / (fixed + fewer) is the ratio of the times. One far from what was expected is
  // due to other work on the machine, and counts only so far.
  void Learn(int fewer, int more, double ratio) {
    const double expected = (more - fewer) / (fixed_ + fewer);
    const double growth = std::clamp(ratio - 1, -kNoise, 2 * expected + kNoise);
    growth_ = growth_ * (1 - kWeight) + growth;
    weighted_rows_ = weighted_rows_ * (1 - kWeight) + (more - fewer) - growth * fewer;
  }

  bool learns_;
  double fixed_;
  double head_share_ = 0.05;  // of a step of one row
  double growth_ = 0;
  double weighted_rows_ = 0;
  Timed last_;
};

// Judges whether one more draft makes a step yield more tokens for its time. The fuller the batch,
// the surer a draft must be.
class DraftBudget {
 public:
  DraftBudget(double fixed_cost, int rows)
      : cost_(fixed_cost + rows), tokens_(rows), plain_speed_(tokens_ / cost_) {}

  // `chance` is that of this draft and all before it being right.
  bool IsWorth(double chance, double cost) const { return chance * cost_ > cost * tokens_; }
  bool Take(double chance, double cost) {
    if (!IsWorth(chance, cost)) return false;
    cost_ += cost;
    tokens_ += chance;
    return true;
  }
  // What the drafts so far are expected to multiply the speed by.
  double gain() const { return tokens_ / cost_ / plain_speed_; }

 private:
  double cost_;
  double tokens_;
  double plain_speed_;
};

}  // namespace ropewalk::engine
