// The decoder that the dense architectures share. They differ in the layers that they load into it.
#pragma once

#include <optional>
#include <vector>

#include "runtime/models/config.h"
#include "runtime/models/model.h"
#include "runtime/models/rotary.h"
#include "runtime/nn/attention.h"
#include "runtime/nn/layers.h"

namespace ropewalk {

struct TransformerBlock {
  NormLayer attention_norm;
  Attention attention;
  NormLayer mlp_norm;
  Mlp mlp;
};

// Attention whose query, key and value are one tensor, attn_qkv.
Attention LoadFusedAttention(const ModelConfig& config, const WeightScope& scope, int layer,
                             Bias bias);

class Transformer final : public Model {
 public:
  // Loads the token table, the output matrix, and RoPE or else a table of positions.
  Transformer(const ModelConfig& config, const WeightScope& root,
              std::vector<TransformerBlock> blocks, NormLayer output_norm);

  Rows Forward(const Step& step, Activations& act) const override;
  void Logits(Rows hidden, Rows logits) const override { output_.Forward(hidden, logits); }

 private:
  Embedding tokens_;
  std::optional<Embedding> positions_;
  std::optional<Rotary> rotary_;
  std::vector<TransformerBlock> blocks_;
  NormLayer output_norm_;
  Linear output_;
};

}  // namespace ropewalk
