#pragma once

#include "kernels/backend.h"
#include "runtime/nn/activations.h"

namespace ropewalk {

// A network on a device. It keeps no state: what a sequence remembers is in the step's KV cache.
class Model {
 public:
  virtual ~Model() = default;

  // Returns the final hidden state of each of step.output_rows, somewhere in `act`.
  virtual Rows Forward(const Step& step, Activations& act) const = 0;
  // Only for a model whose config predicts. After Forward, the same step with each token replaced
  // by the next gives hidden states whose logits are those of the token after that.
  virtual Rows Predict(const Step& /*step*/, Activations& /*act*/) const { return {}; }
  // Apart from Forward, because the logits of a whole batch could be too large to hold.
  virtual void Logits(Rows hidden, Rows logits) const = 0;
};

}  // namespace ropewalk
