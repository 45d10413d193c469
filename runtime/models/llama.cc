// Llama 2 and 3, Mistral and SmolLM2, and Qwen2 and Qwen3, which differ from them in details.
#include <utility>
#include <vector>

#include "runtime/models/architectures.h"
#include "runtime/models/transformer.h"

namespace ropewalk {
namespace {

struct Variant {
  RopePairing pairing;
  Bias qkv_bias;
  bool head_norms;
};

Attention LoadAttention(const ModelConfig& config, const Variant& variant, const WeightScope& scope,
                        int layer) {
  const ActivationWidths widths = config.widths();
  Attention attention = {
      .query = Linear(scope / "attn_q", widths.model, widths.query, variant.qkv_bias),
      .key = Linear(scope / "attn_k", widths.model, widths.kv, variant.qkv_bias),
      .value = Linear(scope / "attn_v", widths.model, widths.kv, variant.qkv_bias),
      .output = Linear(scope / "attn_output", widths.query, widths.model, Bias::kIfPresent),
      .pairing = variant.pairing,
      .slot = config.kv_slot(layer),
  };
  if (variant.head_norms) {
    attention.query_norm = RmsNorm(scope / "attn_q_norm", config.head_dim, config.norm_epsilon);
    attention.key_norm = RmsNorm(scope / "attn_k_norm", config.head_dim, config.norm_epsilon);
  }
  return attention;
}

Mlp LoadMlp(const ModelConfig& config, const WeightScope& scope) {
  return {
      .gate = Linear(scope / "ffn_gate", config.width, config.hidden_width, Bias::kIfPresent),
      .up = Linear(scope / "ffn_up", config.width, config.hidden_width, Bias::kIfPresent),
      .down = Linear(scope / "ffn_down", config.hidden_width, config.width, Bias::kIfPresent),
  };
}

std::unique_ptr<Model> Build(const ModelConfig& config, const WeightScope& root,
                             const Variant& variant) {
  const auto norm = [&](const WeightScope& scope) -> NormLayer {
    return RmsNorm(scope, config.width, config.norm_epsilon);
  };
  std::vector<TransformerBlock> blocks;
  for (int layer = 0; layer < config.layers; ++layer) {
    const WeightScope scope = root / "blk" / layer;
    blocks.push_back({norm(scope / "attn_norm"), LoadAttention(config, variant, scope, layer),
                      norm(scope / "ffn_norm"), LoadMlp(config, scope)});
  }
  return std::make_unique<Transformer>(config, root, std::move(blocks), norm(root / "output_norm"));
}

}  // namespace

std::unique_ptr<Model> BuildLlama(const ModelConfig& config, const WeightScope& root) {
  return Build(config, root, {RopePairing::kNeighbours, Bias::kIfPresent, /*head_norms=*/false});
}

std::unique_ptr<Model> BuildQwen2(const ModelConfig& config, const WeightScope& root) {
  return Build(config, root, {RopePairing::kHalves, Bias::kRequired, /*head_norms=*/false});
}

std::unique_ptr<Model> BuildQwen3(const ModelConfig& config, const WeightScope& root) {
  return Build(config, root, {RopePairing::kHalves, Bias::kIfPresent, /*head_norms=*/true});
}

}  // namespace ropewalk
