#include "runtime/models/decoder_config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>
#include <climits>

#include "runtime/formats/embedding_keys.h"

namespace ropewalk::models {
namespace {

// Switches that other runtimes honour in any architecture, and that change the arithmetic.
void RefuseOtherSwitches(ModelSettings& settings, bool has_experts) {
  const std::string experts_key = settings.Key("expert_count");
  const int64_t experts = settings.Take(settings.metadata().GetInt(experts_key, 0));
  if (experts > 1 && !has_experts) {
    settings.Fail(Unimplemented("{} is {}, but experts are not supported in this architecture",
                                experts_key, experts));
  }
  if (!settings.Flag("attention.causal", true)) {
    settings.Fail(
        Unimplemented("{} is false, which is not supported", settings.Key("attention.causal")));
  }
  if (!has_experts) return;
  // Softmax, over all the experts at once.
  settings.Count("expert_gating_func", 0, 1, 1);
  settings.Count("expert_group_count", 0, 1, 1);
}

std::string DescribeScaling(const nn::RopeConfig& rope) {
  // The weights' hash covers Llama 3's divisors.
  if (rope.scaling == nn::RopeScaling::kNone || rope.divisors == nn::kLlama3Divisors) return "";
  return fmt::format(" {} {} {} {} {} {} {} {}", static_cast<int>(rope.scaling), rope.divisors,
                     rope.factor, rope.original_context, rope.fast_turns, rope.slow_turns,
                     rope.truncate, rope.magnitude);
}

}  // namespace

DecoderConfig::DecoderConfig(ModelSettings& settings, const DecoderKind& kind)
    : centered(kind.centered),
      layers(settings.Count("block_count", 1, kMaxLayers)),
      width(settings.Count("embedding_length", 1, kMaxWidth)),
      hidden_widths(layers) {
  if (settings.Has("feed_forward_length") || !settings.Has("expert_feed_forward_length")) {
    hidden_widths = settings.Counts("feed_forward_length", layers, 1, kMaxWidth);
  }
  hidden_width = std::ranges::max(hidden_widths);
  context = settings.Count("context_length", 1, kMaxModelContext);
  norm_epsilon = settings.Number(
      centered ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", 0, 1);
  vocab_size = settings.RowsOf("token_embd.weight", kMaxVocabSize);
  window = settings.Count("attention.sliding_window", 0, INT_MAX, 0);
  if (window > 0) {
    slides = settings.Pattern("attention.sliding_window_pattern", layers, kind.window_period);
  }
  heads = settings.Count("attention.head_count", 1, kMaxHeads);
  kv_heads = ReadKvHeads(settings, /*sliding=*/false);
  head_dim = settings.Count("attention.key_length", 1, kMaxHeadDim, width / heads);
  settings.Count("attention.value_length", head_dim, head_dim, head_dim);

  if (kind.has_rope) {
    rope = ReadRopeConfig(settings, head_dim, context);
    rope.pairing = kind.pairing;
    context = rope.context;
  } else if (settings.choices().rope != RopeOverrides()) {
    settings.Fail(InvalidArgument("a {} model has no RoPE, so the --rope options do not apply",
                                  settings.architecture()));
  }
  if (window > 0 && kind.only_window_differs) {
    const double base = settings.Number("rope.freq_base", 1, DBL_MAX, 10000);
    settings.Number("rope.freq_base_swa", base, base, base);
    if (window >= context) window = 0;  // since it holds the whole context
  }
}

int DecoderConfig::ReadKvHeads(ModelSettings& settings, bool sliding) const {
  constexpr char kKey[] = "attention.head_count_kv";
  const std::vector<int> counts = settings.Counts(kKey, layers, 1, heads, heads);
  int count = counts[0];
  for (int layer = 0; layer < layers; ++layer) {
    if (Slides(layer) == sliding) count = counts[layer];
    if (heads % counts[layer] == 0) continue;
    settings.Fail(InvalidArgument("{} is {}, which does not divide the {} heads",
                                  settings.Key(kKey), counts[layer], heads));
  }
  return count;
}

void DecoderConfig::ReadExperts(ModelSettings& settings) {
  experts.count = settings.Count("expert_count", 1, kMaxExperts);
  experts.used = settings.Count("expert_used_count", 1, std::min(experts.count, kMaxUsedExperts));
  experts.hidden = settings.Count("expert_feed_forward_length", 1, kMaxWidth);
}

ModelConfig DecoderConfig::Summarize(ModelSettings& settings, std::string_view more) const {
  RefuseOtherSwitches(settings, experts.count > 0);
  ModelConfig model = {.width = width,
                       .vocab_size = vocab_size,
                       .context = context,
                       // Learned positions are added to the keys for good.
                       .can_shift = rope.dim > 0,
                       .headless = settings.Flag(formats::kHeadlessKey, false),
                       .embedding = EmbeddingUsage::Read(settings, /*encoder=*/false)};
  std::string& text = model.description;
  text = fmt::format("{} {} {} {} {} {} {} {} {} {} {}{}", settings.architecture(), layers, width,
                     hidden_width, heads, kv_heads, head_dim, vocab_size, rope.dim, rope.base,
                     norm_epsilon, DescribeScaling(rope));
  if (window > 0) {
    std::vector<int> full_layers;
    for (int layer = 0; layer < layers; ++layer) {
      if (!slides[layer]) full_layers.push_back(layer);
    }
    text += fmt::format(" {} {}", window, full_layers);
  }
  if (experts.count > 0) text += fmt::format(" experts {}", experts.used);
  text += more;
  if (const EmbeddingUsage& usage = model.embedding; usage.made_for == ModelJob::kEmbed) {
    text += fmt::format(" embeds {} {}", usage.Describe(), usage.max_input_tokens);
  }
  return model;
}

nn::NormLayer DecoderConfig::LoadNorm(const nn::WeightScope& scope) const {
  if (centered) return nn::LayerNorm(scope, width, norm_epsilon, nn::Bias::kRequired);
  return nn::RmsNorm(scope, width, norm_epsilon);
}

}  // namespace ropewalk::models
