#pragma once

#include "kernels/backend.h"
#include "runtime/nn/layers.h"

namespace ropewalk {

// A router, and a gated MLP for each expert.
class Experts {
 public:
  Experts(const WeightScope& block, int width, const ExpertShape& shape,
          Gating gating = Gating::kSilu);

  // Returns the router's scores, in `buffer`.
  Rows Score(Rows x, Rows buffer) const;
  // `out` may be x.
  void Mix(Rows x, Rows scores, bool add, Rows out) const;

 private:
  struct Stack {
    Stack(const WeightScope& scope, int inputs, RowRange outputs);
    ExpertMatrices View() const { return {&weight, AsFloats(bias)}; }
    Matrix weight;
    Buffer bias;
  };
  // Files hold the gate and the up projection apart, or as the two halves of one tensor.
  static Stack LoadHalf(const WeightScope& block, int width, const ExpertShape& shape, int half);

  ExpertShape shape_;
  Gating gating_;
  Linear router_;
  Stack gate_, up_, down_;
  Buffer scales_;
};

}  // namespace ropewalk
