// A model's shape and settings, read from its metadata and checked.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "kernels/step.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/models/rope_config.h"
#include "runtime/nn/activations.h"

namespace ropewalk {

struct ModelConfig {
  std::string architecture;
  int layers = 0;
  int width = 0;
  int hidden_width = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int vocab_size = 0;
  int context = 0;         // that the model was trained for, or that RoPE scaling extends it to
  int sliding_window = 0;  // 0: none
  std::vector<int> full_layers;  // with a window, the layers that do not slide, ascending
  RopeConfig rope;
  // Learned positions are added to the keys for good, so such a model cannot shift its context.
  bool can_shift = false;
  float norm_epsilon = 0;

  ActivationWidths widths() const {
    return {width, heads * head_dim, kv_heads * head_dim, hidden_width, rope.dim};
  }
  KvLayout kv_layout(DType type) const;
  KvSlot kv_slot(int layer) const;

  // Every setting that changes a result, for the fingerprint.
  std::string Describe() const;
};

// Refuses, by name, an architecture or a setting that is not supported. `max_context` is the
// context that will be served, or 0 for the model's own; LongRoPE picks its factors by it.
StatusOr<ModelConfig> ReadModelConfig(const Checkpoint& checkpoint,
                                      const RopeOverrides& overrides = {}, int max_context = 0);

}  // namespace ropewalk
