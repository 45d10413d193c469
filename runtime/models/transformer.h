// The decoder that most architectures share. They differ in the layers that they load into it.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/models/config.h"
#include "runtime/models/model.h"
#include "runtime/models/rotary.h"
#include "runtime/nn/attention.h"
#include "runtime/nn/delta_net.h"
#include "runtime/nn/experts.h"
#include "runtime/nn/layers.h"

namespace ropewalk {

struct TransformerBlock {
  NormLayer mixer_norm;
  std::variant<Attention, DeltaNet> mixer;
  NormLayer mlp_norm;
  // Either or both.
  std::optional<Mlp> mlp;
  std::optional<Experts> experts;
  std::optional<Linear> mlp_gate;  // its sigmoid multiplies the MLP's output

  void Mix(const Step& step, Activations& act) const;
  void FeedForward(Activations& act) const;
};

// A further block, whose input is mixed from a final state and the token that follows it.
struct PredictionHead {
  TransformerBlock block;
  NormLayer token_norm, state_norm;
  Linear from_token, from_state;
  NormLayer output_norm;
};

struct AttentionStyle {
  RopePairing pairing = RopePairing::kHalves;
  Bias qkv_bias = Bias::kIfPresent;
  bool head_norms = false;
  bool gated = false;  // in attn_q, each head's query is followed by its gate
};

Attention LoadAttention(const ModelConfig& config, const WeightScope& scope, int layer,
                        const AttentionStyle& style);
// From ffn_gate, ffn_up and ffn_down, each with the suffix.
Mlp LoadMlp(const WeightScope& scope, int width, int hidden, const std::string& suffix = "");
// The token table itself, if the model has no other.
Linear LoadOutput(const ModelConfig& config, const WeightScope& root, const Embedding& tokens);

// Attention whose query, key and value are one tensor, attn_qkv.
Attention LoadFusedAttention(const ModelConfig& config, const WeightScope& scope, int layer,
                             Bias bias);

class Transformer final : public Model {
 public:
  // Loads the token table, the output matrix, and RoPE or else a table of positions.
  Transformer(const ModelConfig& config, const WeightScope& root,
              std::vector<TransformerBlock> blocks, NormLayer output_norm,
              std::optional<PredictionHead> head = {});

  Rows Forward(const Step& step, Activations& act) const override;
  Rows Predict(const Step& step, Activations& act) const override;
  void Logits(Rows hidden, Rows logits) const override { output_.Forward(hidden, logits); }

 private:
  Embedding tokens_;
  std::optional<Embedding> positions_;
  std::optional<Rotary> rotary_;
  std::vector<TransformerBlock> blocks_;
  NormLayer output_norm_;
  Linear output_;
  std::optional<PredictionHead> head_;
};

}  // namespace ropewalk
