#pragma once

#include "runtime/nn/layers.h"

namespace ropewalk::nn {

// A router, and a gated MLP for each expert.
class Experts final : public Mixer {
 public:
  Experts(const WeightScope& block, int width, const ExpertShape& shape,
          Gating gating = Gating::kSilu);

  // `out` may be x.
  void Forward(const Pass& pass, Rows x, Rows out, bool add) const override {
    Route(pass, x);
    Mix(pass, x, out, add);
  }
  // Its two halves, for a router that has an input of its own. Only a norm may come between them.
  void Route(const Pass& pass, Rows x) const { router_.Forward(pass, x, pass[scores_]); }
  void Mix(const Pass& pass, Rows x, Rows out, bool add) const;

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
  Scratch scores_;
};

}  // namespace ropewalk::nn
