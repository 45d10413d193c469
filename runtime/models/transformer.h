// The decoder that most families share. They differ in the layers that they load into it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/models/decoder_config.h"
#include "runtime/nn/mixers.h"

namespace ropewalk::models {

// Adds mixer(norm(x)) to x.
struct Branch {
  nn::NormLayer norm;
  std::unique_ptr<nn::Mixer> mixer;
};

struct TransformerBlock {
  Branch attention, mlp;  // or what takes their places
};

struct AttentionStyle {
  nn::Bias qkv_bias = nn::Bias::kIfPresent;
  bool head_norms = false;
  bool gated = false;  // in attn_q, each head's query is followed by its gate
};

// Loads the usual parts of one block.
struct BlockLoader {
  nn::NormLayer Norm(std::string_view name) const { return config.LoadNorm(scope / name); }
  nn::Attention::Parts Projections(const AttentionStyle& style = {}) const;
  // With the query, key and value in one tensor, attn_qkv.
  nn::Attention::Parts FusedProjections(nn::Bias bias) const;
  // With a cache of its own.
  std::unique_ptr<nn::Mixer> MakeAttention(nn::Attention::Parts parts) const;
  std::unique_ptr<nn::Mixer> MakeMlp(nn::Mlp::Parts parts) const;

  const DecoderConfig& config;
  nn::WeightScope scope;
  int layer = 0;
  nn::Rotation rotation;
};

using LoadBlock = std::function<TransformerBlock(const BlockLoader& loader)>;

// From ffn_gate, ffn_up and ffn_down, each with the suffix.
nn::Mlp::Parts LoadGatedMlp(const nn::WeightScope& scope, int width, int hidden,
                            const std::string& suffix = "");
// The token table itself, if the model has no other.
nn::Linear LoadOutput(const DecoderConfig& config, const nn::WeightScope& root,
                      const nn::TokenEmbedding& tokens);

class Transformer : public Model {
 public:
  // Also loads the token table, the output, and RoPE or else a table of positions.
  Transformer(const DecoderConfig& config, const nn::WeightScope& root,
              const LoadBlock& load_block);

  Rows Forward(nn::Pass pass) const override;
  void Logits(const nn::Pass& pass, Rows hidden, Rows logits) const override {
    output_.Forward(pass, hidden, logits);
  }

 protected:
  // Fills x_ from the step's tokens.
  void Begin(const nn::Pass& pass) const;
  // If it is the last to write to the cache, only the output rows go on from its attention.
  void Run(nn::Pass& pass, const TransformerBlock& block, bool last) const;
  // Returns norm(x_), in normed_.
  Rows Normalize(const nn::Pass& pass, const nn::NormLayer& norm) const;

  nn::Scratch x_, normed_;
  std::optional<nn::Rotary> rotary_;
  std::vector<TransformerBlock> blocks_;
  nn::NormLayer output_norm_;
  nn::TokenEmbedding tokens_;

 private:
  nn::Linear output_;
  std::optional<nn::Embedding> positions_;
};

// All that a family of such blocks has to return. `more` is as for Summarize.
ModelConfig TransformerOf(ModelSettings& settings, const DecoderConfig& config,
                          const LoadBlock& load_block, std::string_view more = "");

}  // namespace ropewalk::models
