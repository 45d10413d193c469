// The settings that Gemma 3 and 4 have beyond other models'.
#include <cmath>

#include "runtime/models/architectures.h"
#include "runtime/models/settings.h"

namespace ropewalk {
namespace {

// `scale` is what scores are multiplied by, if the file does not say.
Status ConfigureGemma(const ModelSettings& settings, double scale, ModelConfig& config) {
  RW_ASSIGN_OR_RETURN(config.sliding_head_dim,
                      settings.Count("attention.key_length_swa", 2, kMaxHeadDim, config.head_dim));
  const int head_dim = config.sliding_head_dim;
  RW_RETURN_IF_ERROR(
      settings.Count("attention.value_length_swa", head_dim, head_dim, head_dim).status());
  RopeConfig& rope = config.sliding_rope;
  RW_ASSIGN_OR_RETURN(rope.dim, settings.Count("rope.dimension_count_swa", 2, head_dim, head_dim));
  RW_ASSIGN_OR_RETURN(rope.base, settings.Number("rope.freq_base_swa", 1, 1e30, 10000));
  if (rope.dim % 2 != 0) {
    return InvalidArgument("{} is {}, but must be even", settings.Key("rope.dimension_count_swa"),
                           rope.dim);
  }
  RW_ASSIGN_OR_RETURN(config.score_scale, settings.Number("attention.scale", 1e-6, 1e6, scale));
  RW_ASSIGN_OR_RETURN(config.logit_cap, settings.Number("final_logit_softcapping", 0, 1e6, 0));
  return settings.Number("attn_logit_softcapping", 0, 0, 0).status();
}

}  // namespace

Status ConfigureGemma3(const ModelSettings& settings, ModelConfig& config) {
  // The 27B model scales by the width over the heads, and its files leave that unsaid.
  const double size = config.layers == 62 ? 1.0 * config.width / config.heads : config.head_dim;
  return ConfigureGemma(settings, 1 / std::sqrt(size), config);
}

Status ConfigureGemma4(const ModelSettings& settings, ModelConfig& config) {
  RW_ASSIGN_OR_RETURN(config.layer_input_width, settings.Count("embedding_length_per_layer_input",
                                                               0, kMaxWidth / config.layers, 0));
  RW_ASSIGN_OR_RETURN(config.shared_kv_layers,
                      settings.Count("attention.shared_kv_layers", 0, config.layers - 1, 0));
  for (int layer = 0; layer < config.layers; ++layer) {
    if (config.KvSource(layer) >= 0) continue;
    return InvalidArgument("layer {} shares keys and values, but no earlier layer is of its kind",
                           layer);
  }
  RW_ASSIGN_OR_RETURN(const int experts, settings.Count("expert_count", 0, kMaxExperts, 0));
  if (experts > 0) RW_RETURN_IF_ERROR(ReadExperts(settings, config));
  return ConfigureGemma(settings, 1, config);
}

}  // namespace ropewalk
