// A model's shape and settings, read from its metadata and checked.
#pragma once

#include <string>

#include "base/status.h"
#include "kernels/step.h"
#include "runtime/formats/checkpoint.h"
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
  int context = 0;         // that the model was trained for
  int sliding_window = 0;  // 0: none
  int rotary_dim = 0;      // 0: the model has no RoPE
  double rope_base = 0;
  float norm_epsilon = 0;

  ActivationWidths widths() const {
    return {width, heads * head_dim, kv_heads * head_dim, hidden_width, rotary_dim};
  }
  KvLayout kv_layout(DType type) const { return {1, layers, kv_heads, head_dim, type}; }

  // Every setting that changes a result, for the fingerprint.
  std::string Describe() const;
};

// Refuses, by name, an architecture or a setting that is not supported.
StatusOr<ModelConfig> ReadModelConfig(const Checkpoint& checkpoint);

}  // namespace ropewalk
