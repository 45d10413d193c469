// GPT-2: learned positions, LayerNorm, GELU, and one tensor for the query, key and value.
#include <utility>
#include <vector>

#include "runtime/models/architectures.h"
#include "runtime/models/transformer.h"

namespace ropewalk {
namespace {

Mlp LoadGpt2Mlp(const ModelConfig& config, const WeightScope& scope) {
  return {
      .up = Linear(scope / "ffn_up", config.width, config.hidden_width, Bias::kRequired),
      .down = Linear(scope / "ffn_down", config.hidden_width, config.width, Bias::kRequired),
  };
}

}  // namespace

std::unique_ptr<Model> BuildGpt2(const ModelConfig& config, const WeightScope& root) {
  const auto norm = [&](const WeightScope& scope) -> NormLayer {
    return LayerNorm(scope, config.width, config.norm_epsilon, Bias::kRequired);
  };
  std::vector<TransformerBlock> blocks;
  for (int layer = 0; layer < config.layers; ++layer) {
    const WeightScope scope = root / "blk" / layer;
    blocks.push_back({norm(scope / "attn_norm"),
                      LoadFusedAttention(config, scope, layer, Bias::kRequired),
                      norm(scope / "ffn_norm"), LoadGpt2Mlp(config, scope)});
  }
  return std::make_unique<Transformer>(config, root, std::move(blocks), norm(root / "output_norm"));
}

}  // namespace ropewalk
