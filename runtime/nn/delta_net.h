#pragma once

#include <array>

#include "runtime/nn/layers.h"

namespace ropewalk {

struct DeltaNetShape {
  StateLayout state;  // of one layer
  int key_heads = 0;

  int value_width() const { return state.heads * state.head_dim; }
  int mixed_width() const { return value_width() + 2 * key_heads * state.head_dim; }
};

// A Gated DeltaNet layer, which remembers a sequence in a state of fixed size.
class DeltaNet final : public Mixer {
 public:
  DeltaNet(const WeightScope& block, int width, const DeltaNetShape& shape, float epsilon);

  void Forward(const Pass& pass, Rows x, Rows out, bool add) const override;

 private:
  Linear mixed_, gate_, decay_, strength_, output_;
  Buffer taps_, decay_rates_, decay_biases_, norm_;
  DeltaRule rule_;  // without its rows
  std::array<Scratch, 5> scratch_;
};

}  // namespace ropewalk
