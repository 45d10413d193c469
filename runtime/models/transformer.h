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

namespace ropewalk {

// Adds mixer(norm(x)) to x.
struct Branch {
  NormLayer norm;
  std::unique_ptr<Mixer> mixer;
};

struct TransformerBlock {
  Branch attention, mlp;  // or what takes their places
};

struct AttentionStyle {
  Bias qkv_bias = Bias::kIfPresent;
  bool head_norms = false;
  bool gated = false;  // in attn_q, each head's query is followed by its gate
};

// Loads the usual parts of one block.
struct BlockLoader {
  NormLayer Norm(std::string_view name) const { return config.LoadNorm(scope / name); }
  Attention::Parts Projections(const AttentionStyle& style = {}) const;
  // With the query, key and value in one tensor, attn_qkv.
  Attention::Parts FusedProjections(Bias bias) const;
  // With a cache of its own.
  std::unique_ptr<Mixer> MakeAttention(Attention::Parts parts) const;
  std::unique_ptr<Mixer> MakeMlp(Mlp::Parts parts) const;

  const DecoderConfig& config;
  WeightScope scope;
  int layer = 0;
  Rotation rotation;
};

using LoadBlock = std::function<TransformerBlock(const BlockLoader& loader)>;

// From ffn_gate, ffn_up and ffn_down, each with the suffix.
Mlp::Parts LoadGatedMlp(const WeightScope& scope, int width, int hidden,
                        const std::string& suffix = "");
// The token table itself, if the model has no other.
Linear LoadOutput(const DecoderConfig& config, const WeightScope& root,
                  const TokenEmbedding& tokens);

class Transformer : public Model {
 public:
  // Also loads the token table, the output, and RoPE or else a table of positions.
  Transformer(const DecoderConfig& config, const WeightScope& root, const LoadBlock& load_block);

  Rows Forward(Pass pass) const override;
  void Logits(const Pass& pass, Rows hidden, Rows logits) const override {
    output_.Forward(pass, hidden, logits);
  }

 protected:
  // Fills x_ from the step's tokens.
  void Begin(const Pass& pass) const;
  // If it is the last to write to the cache, only the output rows go on from its attention.
  void Run(Pass& pass, const TransformerBlock& block, bool last) const;
  // Returns norm(x_), in normed_.
  Rows Normalize(const Pass& pass, const NormLayer& norm) const;

  Scratch x_, normed_;
  std::optional<Rotary> rotary_;
  std::vector<TransformerBlock> blocks_;
  NormLayer output_norm_;
  TokenEmbedding tokens_;

 private:
  Linear output_;
  std::optional<Embedding> positions_;
};

// All that a family of such blocks has to return. `more` is as for Summarize.
ModelConfig TransformerOf(ModelSettings& settings, const DecoderConfig& config,
                          const LoadBlock& load_block, std::string_view more = "");

}  // namespace ropewalk
