// A model's shape and settings, read from its metadata and checked.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "kernels/step.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/models/rope_config.h"
#include "runtime/nn/activations.h"
#include "runtime/nn/delta_net.h"
#include "runtime/nn/embedding_usage.h"

namespace ropewalk {

struct KvHeads {
  int count = 0;
  int size = 0;
};

struct ModelConfig {
  std::string architecture;
  int layers = 0;
  int width = 0;
  int hidden_width = 0;  // the widest, and 0 if there are only experts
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
  std::vector<int> hidden_widths;  // of each layer
  ExpertShape experts;
  EmbeddingUsage embedding;
  bool headless = false;  // it has no output matrix, and makes only embeddings

  // For a hybrid model.
  std::vector<bool> recurrent;  // for each layer
  DeltaNetShape delta_net;
  bool has_gates = false;  // on attention's output
  int draft_layers = 0;    // which follow the others in the file
  bool predicts = false;   // whether the first of those is used

  // For a model whose sliding layers have heads and RoPE of their own.
  int sliding_kv_heads = 0;
  int sliding_head_dim = 0;  // 0: they have not
  RopeConfig sliding_rope;
  int shared_kv_layers = 0;  // the last layers, which read an earlier one's keys and values
  int layer_input_width = 0;
  float score_scale = 0;
  float logit_cap = 0;

  ActivationWidths widths() const;
  ScratchLimits scratch_limits(int rows, int logit_rows) const;
  bool Slides(int layer) const;
  KvHeads HeadsOf(int layer) const;
  // The layer whose keys and values this one reads, or -1.
  int KvSource(int layer) const;
  KvLayout kv_layout(DType type) const;
  KvSlot kv_slot(int layer) const;

  // Every setting that changes a result, for the fingerprint.
  std::string Describe() const;
};

Status ReadExperts(const ModelSettings& settings, ModelConfig& config);

// Refuses, by name, an architecture or a setting that is not supported. `max_context` is the
// context that will be served, or 0 for the model's own; LongRoPE picks its factors by it.
StatusOr<ModelConfig> ReadModelConfig(const Checkpoint& checkpoint,
                                      const RopeOverrides& overrides = {}, int max_context = 0);

}  // namespace ropewalk
