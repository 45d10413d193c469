// Judges whether one more draft makes a step yield more tokens for its time.
#pragma once

namespace ropewalk {

// A step is taken to cost one unit for each row, and a fixed number for reading the weights. So the
// fuller the batch, the surer a draft must be.
class DraftBudget {
 public:
  DraftBudget(double fixed_cost, int rows) : cost_(fixed_cost + rows), tokens_(rows) {}

  // `chance` is that of this draft and all before it being right.
  bool IsWorth(double chance, double cost) const { return chance * cost_ > cost * tokens_; }
  bool Take(double chance, double cost) {
    if (!IsWorth(chance, cost)) return false;
    cost_ += cost;
    tokens_ += chance;
    return true;
  }

 private:
  double cost_;
  double tokens_;
};

}  // namespace ropewalk
