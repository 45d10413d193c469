#include "runtime/engine/pooler.h"

#include <algorithm>
#include <cmath>

namespace ropewalk {

Pooler::Pooler(Pooling pooling, int prompt_size)
    : first_(pooling == Pooling::kMean ? 0 : prompt_size - 1), next_(first_), end_(prompt_size) {}

bool Pooler::Add(std::span<const float> state) {
  sum_.resize(state.size());
  for (size_t i = 0; i < state.size(); ++i) sum_[i] += state[i];
  ++next_;
  return std::ranges::all_of(state, [](float value) { return std::isfinite(value); });
}

std::vector<float> Pooler::Result() const {
  std::vector<float> mean;
  mean.reserve(sum_.size());
  for (const double sum : sum_) mean.push_back(static_cast<float>(sum / (end_ - first_)));
  return mean;
}

}  // namespace ropewalk
