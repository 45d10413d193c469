// Phi-3 and Phi-4: Llama's layers, with one tensor for the query, key and value and one for the
// gate and the up projection.
#include <utility>
#include <vector>

#include "runtime/models/architectures.h"
#include "runtime/models/transformer.h"

namespace ropewalk {
namespace {

Mlp LoadFusedMlp(const ModelConfig& config, const WeightScope& scope) {
  const int hidden = config.hidden_width;
  return {
      .gate = Linear(scope / "ffn_up", config.width, {0, hidden, 2 * hidden}, Bias::kNone),
      .up = Linear(scope / "ffn_up", config.width, {hidden, hidden, 2 * hidden}, Bias::kNone),
      .down = Linear(scope / "ffn_down", hidden, config.width, Bias::kNone),
  };
}

}  // namespace

std::unique_ptr<Model> BuildPhi3(const ModelConfig& config, const WeightScope& root) {
  const auto norm = [&](const WeightScope& scope) -> NormLayer {
    return RmsNorm(scope, config.width, config.norm_epsilon);
  };
  std::vector<TransformerBlock> blocks;
  for (int layer = 0; layer < config.layers; ++layer) {
    const WeightScope scope = root / "blk" / layer;
    blocks.push_back({norm(scope / "attn_norm"),
                      LoadFusedAttention(config, scope, layer, Bias::kNone),
                      norm(scope / "ffn_norm"), LoadFusedMlp(config, scope)});
  }
  return std::make_unique<Transformer>(config, root, std::move(blocks), norm(root / "output_norm"));
}

}  // namespace ropewalk
