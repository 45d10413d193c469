// A layer's mixture of experts, as a backend takes it.
#pragma once

#include <cmath>

#include "kernels/ops/operands.h"

namespace ropewalk::inline ops {

inline constexpr int kMaxExperts = 1024;
inline constexpr int kMaxUsedExperts = 32;
// The most rows of one call, which bounds the scratch memory.
inline constexpr int kMaxExpertRows = 1024;

// One matrix of every expert. Each has Rows::Stride(outputs) rows and as many biases, end to end.
struct ExpertMatrices {
  const Matrix* weight = nullptr;
  const float* bias = nullptr;  // optional
};

struct ExpertShape {
  int count = 0;
  int used = 0;  // for each token
  int hidden = 0;
};

struct ExpertSet {
  ExpertShape shape;
  ExpertMatrices gate, up, down;
  Gating gating = Gating::kSilu;
  const float* scales = nullptr;  // optional; of each expert's output
};

// Whether expert `a` is chosen before `b`. A NaN comes first, so that it reaches the output.
RW_HOST_DEVICE inline bool RoutesBefore(const float* scores, int a, int b) {
  const auto rank = [&](int expert) {
    return std::isnan(scores[expert]) ? INFINITY : scores[expert];
  };
  return rank(a) > rank(b) || (rank(a) == rank(b) && a < b);
}

// The softmax of the chosen experts' scores, each times its expert's scale.
RW_HOST_DEVICE inline void WeighExperts(const float* scores, const float* scales,
                                        const int32_t* chosen, int used, float* weights) {
  int best = chosen[0];
  for (int i = 1; i < used; ++i) best = RoutesBefore(scores, chosen[i], best) ? chosen[i] : best;
  float total = 0;
  for (int i = 0; i < used; ++i) {
    weights[i] = BoundedExp(scores[chosen[i]] - scores[best]);
    total += weights[i];
  }
  for (int i = 0; i < used; ++i) {
    weights[i] = weights[i] / total * (scales != nullptr ? scales[chosen[i]] : 1);
  }
}

}  // namespace ropewalk::inline ops
