#include "runtime/models/config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>
#include <cstdint>
#include <limits>

#include "runtime/formats/embedding_keys.h"
#include "runtime/models/architectures.h"
#include "runtime/models/settings.h"

namespace ropewalk {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxVocabSize = 1 << 22;

// Switches that other runtimes honour in any architecture, and that change the arithmetic.
Status RefuseUnsupported(const ModelSettings& settings, const ModelConfig& config) {
  const std::string experts_key = settings.Key("expert_count");
  RW_ASSIGN_OR_RETURN(const int64_t experts, settings.metadata().GetInt(experts_key, 0));
  if (experts > 1 && config.experts.count == 0) {
    return Unimplemented("{} is {}, but experts are not supported in this architecture",
                         experts_key, experts);
  }
  const std::string causal_key = settings.Key("attention.causal");
  RW_ASSIGN_OR_RETURN(const bool causal, settings.metadata().GetBool(causal_key, true));
  if (!causal) return Unimplemented("{} is false, which is not supported", causal_key);
  if (config.experts.count > 0) {
    // Softmax, over all the experts at once.
    RW_RETURN_IF_ERROR(settings.Count("expert_gating_func", 0, 1, 1).status());
    RW_RETURN_IF_ERROR(settings.Count("expert_group_count", 0, 1, 1).status());
  }
  if (config.sliding_window > 0 && config.sliding_head_dim == 0) {
    RW_ASSIGN_OR_RETURN(const double base, settings.Number("rope.freq_base", 1, DBL_MAX, 10000));
    RW_RETURN_IF_ERROR(settings.Number("rope.freq_base_swa", base, base, base).status());
  }
  return OkStatus();
}

Status ReadHeads(const ModelSettings& settings, ModelConfig& config) {
  RW_ASSIGN_OR_RETURN(config.heads, settings.Count("attention.head_count", 1, kMaxHeads));
  constexpr char kKvHeads[] = "attention.head_count_kv";
  RW_ASSIGN_OR_RETURN(const std::vector<int> kv_heads,
                      settings.Counts(kKvHeads, config.layers, 1, config.heads, config.heads));
  config.kv_heads = config.sliding_kv_heads = kv_heads[0];
  for (int layer = 0; layer < config.layers; ++layer) {
    if (config.heads % kv_heads[layer] != 0) {
      return InvalidArgument("{} is {}, which does not divide the {} heads", settings.Key(kKvHeads),
                             kv_heads[layer], config.heads);
    }
    (config.Slides(layer) ? config.sliding_kv_heads : config.kv_heads) = kv_heads[layer];
  }
  RW_ASSIGN_OR_RETURN(config.head_dim, settings.Count("attention.key_length", 1, kMaxHeadDim,
                                                      config.width / config.heads));
  return settings.Count("attention.value_length", config.head_dim, config.head_dim, config.head_dim)
      .status();
}

Status ReadWindow(const ModelSettings& settings, int usual_period, ModelConfig& config) {
  RW_ASSIGN_OR_RETURN(config.sliding_window, settings.Count("attention.sliding_window", 0,
                                                            std::numeric_limits<int>::max(), 0));
  if (config.sliding_window == 0) return OkStatus();
  RW_ASSIGN_OR_RETURN(
      const std::vector<bool> slides,
      settings.Pattern("attention.sliding_window_pattern", config.layers, usual_period));
  for (int layer = 0; layer < config.layers; ++layer) {
    if (!slides[layer]) config.full_layers.push_back(layer);
  }
  return OkStatus();
}

Status ReadHiddenWidths(const ModelSettings& settings, ModelConfig& config) {
  const auto given = [&](const char* name) {
    return settings.metadata().Find(settings.Key(name)) != nullptr;
  };
  if (given("expert_feed_forward_length") && !given("feed_forward_length")) {
    config.hidden_widths.resize(config.layers);
    return OkStatus();
  }
  RW_ASSIGN_OR_RETURN(config.hidden_widths,
                      settings.Counts("feed_forward_length", config.layers, 1, kMaxWidth));
  config.hidden_width = std::ranges::max(config.hidden_widths);
  return OkStatus();
}

StatusOr<int> ReadVocabSize(const Checkpoint& checkpoint) {
  const TensorInfo* table = checkpoint.Find("token_embd.weight");
  if (table == nullptr) return InvalidArgument("token_embd.weight: the model has no such tensor");
  if (table->rows() < 1 || table->rows() > kMaxVocabSize) {
    return InvalidArgument("token_embd.weight has {} rows, but must have from 1 to {}",
                           table->rows(), kMaxVocabSize);
  }
  return static_cast<int>(table->rows());
}

}  // namespace

ActivationWidths ModelConfig::widths() const {
  const int query = std::max(heads * std::max(head_dim, sliding_head_dim), delta_net.value_width());
  return {.model = width,
          .query = query,
          .kv = std::max(kv_heads * head_dim, sliding_kv_heads * sliding_head_dim),
          .hidden = std::max(hidden_width, layer_input_width),
          .rotary = rope.dim,
          .sliding_rotary = sliding_rope.dim,
          .branch = sliding_head_dim > 0 || experts.count > 0 ? width : 0,
          .gate = has_gates ? query : 0,
          .mixed = std::max(delta_net.mixed_width(), layers * layer_input_width),
          .scores = std::max(experts.count, delta_net.state.heads),
          .strengths = delta_net.state.heads,
          .layer_inputs = layers * layer_input_width,
          .final_states = predicts ? width : 0};
}

ScratchLimits ModelConfig::scratch_limits(int rows, int logit_rows) const {
  const ActivationWidths all = widths();
  return {rows,     std::max({all.model, all.query, all.hidden}), vocab_size, logit_rows, experts,
          all.model};
}

// What the weights' shapes settle is left out.
std::string ModelConfig::Describe() const {
  std::string text = fmt::format("{} {} {} {} {} {} {} {} {} {} {}{}", architecture, layers, width,
                                 hidden_width, heads, kv_heads, head_dim, vocab_size, rope.dim,
                                 rope.base, norm_epsilon, rope.DescribeScaling());
  if (sliding_window > 0) text += fmt::format(" {} {}", sliding_window, full_layers);
  if (experts.count > 0) text += fmt::format(" experts {}", experts.used);
  if (sliding_head_dim > 0) {
    text += fmt::format(" sliding {} {} {} {} {}", sliding_rope.dim, sliding_rope.base,
                        shared_kv_layers, score_scale, logit_cap);
  }
  if (embedding.made_for == ModelJob::kEmbed) {
    text += fmt::format(" embeds {} {}", embedding.Describe(), embedding.max_input_tokens);
  }
  return text;
}

Status ReadExperts(const ModelSettings& settings, ModelConfig& config) {
  ExpertShape& experts = config.experts;
  RW_ASSIGN_OR_RETURN(experts.count, settings.Count("expert_count", 1, kMaxExperts));
  RW_ASSIGN_OR_RETURN(experts.used, settings.Count("expert_used_count", 1,
                                                   std::min(experts.count, kMaxUsedExperts)));
  RW_ASSIGN_OR_RETURN(experts.hidden, settings.Count("expert_feed_forward_length", 1, kMaxWidth));
  return OkStatus();
}

StatusOr<ModelConfig> ReadModelConfig(const Checkpoint& checkpoint, const RopeOverrides& overrides,
                                      int max_context) {
  ModelConfig config;
  // An adapter's file has the architecture of the model that it is for.
  RW_ASSIGN_OR_RETURN(const std::string kind,
                      checkpoint.metadata().GetString("general.type", "model"));
  if (kind != "model") {
    return Unimplemented("general.type is \"{:.40}\", but only a whole model can be loaded", kind);
  }
  RW_ASSIGN_OR_RETURN(config.architecture, checkpoint.metadata().GetString("general.architecture"));
  RW_ASSIGN_OR_RETURN(const Architecture* architecture, FindArchitecture(config.architecture));
  const ModelSettings settings(checkpoint.metadata(), config.architecture);
  RW_ASSIGN_OR_RETURN(config.layers, settings.Count("block_count", 1, kMaxLayers));
  RW_ASSIGN_OR_RETURN(config.width, settings.Count("embedding_length", 1, kMaxWidth));
  RW_RETURN_IF_ERROR(ReadHiddenWidths(settings, config));
  RW_ASSIGN_OR_RETURN(config.context, settings.Count("context_length", 1, kMaxModelContext));
  RW_ASSIGN_OR_RETURN(config.norm_epsilon, settings.Number(architecture->epsilon_key, 0, 1));
  RW_ASSIGN_OR_RETURN(config.vocab_size, ReadVocabSize(checkpoint));
  RW_RETURN_IF_ERROR(ReadWindow(settings, architecture->window_period, config));
  RW_RETURN_IF_ERROR(ReadHeads(settings, config));
  if (architecture->has_rope) {
    RW_ASSIGN_OR_RETURN(config.rope, ReadRopeConfig(checkpoint, settings, config.head_dim,
                                                    config.context, overrides, max_context));
    config.context = config.rope.context;
  } else if (overrides != RopeOverrides()) {
    return InvalidArgument("a {} model has no RoPE, so the --rope options do not apply",
                           config.architecture);
  }
  config.can_shift = architecture->has_rope;
  if (architecture->configure != nullptr)
    RW_RETURN_IF_ERROR(architecture->configure(settings, config));
  RW_RETURN_IF_ERROR(RefuseUnsupported(settings, config));
  RW_ASSIGN_OR_RETURN(config.embedding, EmbeddingUsage::Read(checkpoint));
  if (max_context > 0) config.embedding.max_input_tokens = std::numeric_limits<int>::max();
  RW_ASSIGN_OR_RETURN(config.headless,
                      checkpoint.metadata().GetBool(settings.Key(kHeadlessKey), false));
  // A window that holds the whole context is none, unless its layers differ in more than that.
  if (config.sliding_window >= config.context && config.sliding_head_dim == 0)
    config.sliding_window = 0;
  return config;
}

}  // namespace ropewalk
