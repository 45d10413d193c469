// Llama 2 and 3, Mistral and SmolLM2, and Qwen2 and Qwen3, which differ from them in details.
#include <utility>
#include <vector>

#include "runtime/models/architectures.h"
#include "runtime/models/transformer.h"

namespace ropewalk {
namespace {

std::unique_ptr<Model> Build(const ModelConfig& config, const WeightScope& root,
                             const AttentionStyle& style) {
  const auto norm = [&](const WeightScope& scope) -> NormLayer {
    return RmsNorm(scope, config.width, config.norm_epsilon);
  };
  std::vector<TransformerBlock> blocks;
  for (int layer = 0; layer < config.layers; ++layer) {
    const WeightScope scope = root / "blk" / layer;
    blocks.push_back({norm(scope / "attn_norm"), LoadAttention(config, scope, layer, style),
                      norm(scope / "ffn_norm")});
    if (config.experts.count > 0) {
      blocks.back().experts.emplace(scope, config.width, config.experts);
    } else {
      blocks.back().mlp = LoadMlp(scope, config.width, config.hidden_width);
    }
  }
  return std::make_unique<Transformer>(config, root, std::move(blocks), norm(root / "output_norm"));
}

}  // namespace

std::unique_ptr<Model> BuildLlama(const ModelConfig& config, const WeightScope& root) {
  return Build(config, root, {.pairing = RopePairing::kNeighbours});
}

std::unique_ptr<Model> BuildQwen2(const ModelConfig& config, const WeightScope& root) {
  return Build(config, root, {.qkv_bias = Bias::kRequired});
}

std::unique_ptr<Model> BuildQwen3(const ModelConfig& config, const WeightScope& root) {
  return Build(config, root, {.head_norms = true});
}

}  // namespace ropewalk
