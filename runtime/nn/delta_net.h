#pragma once

#include "kernels/backend.h"
#include "runtime/nn/activations.h"
#include "runtime/nn/layers.h"

namespace ropewalk {

struct DeltaNetShape {
  StateLayout state;
  int key_heads = 0;

  int value_width() const { return state.heads * state.head_dim; }
  int mixed_width() const { return value_width() + 2 * key_heads * state.head_dim; }
};

// A Gated DeltaNet layer, which remembers a sequence in a state of fixed size.
class DeltaNet {
 public:
  // `layer` counts the recurrent layers alone.
  DeltaNet(const WeightScope& block, int width, const DeltaNetShape& shape, int layer,
           float epsilon);

  // Reads act.normed, and adds to act.x.
  void AddTo(const Step& step, Activations& act) const;

 private:
  Linear mixed_, gate_, decay_, strength_, output_;
  Buffer taps_, decay_rates_, decay_biases_, norm_;
  DeltaRule rule_;  // without its rows
};

}  // namespace ropewalk
