// gpt-oss: attention with sinks in every second layer's window, and a mixture of experts.
#include <utility>
#include <vector>

#include "runtime/models/architectures.h"
#include "runtime/models/settings.h"
#include "runtime/models/transformer.h"

namespace ropewalk {

Status ConfigureGptOss(const ModelSettings& settings, ModelConfig& config) {
  // Its files do not say that YaRN's ramp starts and ends between frequencies.
  RW_ASSIGN_OR_RETURN(config.rope.truncate, settings.metadata().GetBool(
                                                settings.Key("rope.scaling.yarn_truncate"), false));
  return ReadExperts(settings, config);
}

std::unique_ptr<Model> BuildGptOss(const ModelConfig& config, const WeightScope& root) {
  const auto norm = [&](const WeightScope& scope) -> NormLayer {
    return RmsNorm(scope, config.width, config.norm_epsilon);
  };
  std::vector<TransformerBlock> blocks;
  for (int layer = 0; layer < config.layers; ++layer) {
    const WeightScope scope = root / "blk" / layer;
    Attention attention = LoadAttention(config, scope, layer, {});
    attention.sinks =
        root.store().LoadVector(scope.Name("attn_sinks.weight"), RowRange::All(config.heads));
    blocks.push_back({.mixer_norm = norm(scope / "attn_norm"),
                      .mixer = std::move(attention),
                      .mlp_norm = norm(scope / "post_attention_norm"),
                      .experts = Experts(scope, config.width, config.experts, Gating::kClamped)});
  }
  return std::make_unique<Transformer>(config, root, std::move(blocks), norm(root / "output_norm"));
}

}  // namespace ropewalk
