#include "runtime/models/config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>

#include "runtime/models/architectures.h"
#include "runtime/models/settings.h"

namespace ropewalk {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxHeads = 1024;
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxVocabSize = 1 << 22;

// Switches that other runtimes honour in any architecture, and that change the arithmetic.
Status RefuseUnsupported(const ModelSettings& settings) {
  const std::string experts_key = settings.Key("expert_count");
  RW_ASSIGN_OR_RETURN(const int64_t experts, settings.metadata().GetInt(experts_key, 0));
  if (experts > 1) {
    return Unimplemented("mixtures of experts are not supported ({} is {})", experts_key, experts);
  }
  const std::string causal_key = settings.Key("attention.causal");
  RW_ASSIGN_OR_RETURN(const bool causal, settings.metadata().GetBool(causal_key, true));
  if (!causal) return Unimplemented("{} is false, which is not supported", causal_key);
  return OkStatus();
}

Status ReadHeads(const ModelSettings& settings, ModelConfig& config) {
  RW_ASSIGN_OR_RETURN(config.heads, settings.Count("attention.head_count", 1, kMaxHeads));
  RW_ASSIGN_OR_RETURN(config.kv_heads,
                      settings.Count("attention.head_count_kv", 1, config.heads, config.heads));
  if (config.heads % config.kv_heads != 0) {
    return InvalidArgument("{} is {}, which does not divide the {} heads",
                           settings.Key("attention.head_count_kv"), config.kv_heads, config.heads);
  }
  RW_ASSIGN_OR_RETURN(config.head_dim, settings.Count("attention.key_length", 1, kMaxHeadDim,
                                                      config.width / config.heads));
  return settings.Count("attention.value_length", config.head_dim, config.head_dim, config.head_dim)
      .status();
}

Status ReadWindow(const ModelSettings& settings, ModelConfig& config) {
  RW_ASSIGN_OR_RETURN(config.sliding_window, settings.Count("attention.sliding_window", 0,
                                                            std::numeric_limits<int>::max(), 0));
  if (config.sliding_window >= config.context) config.sliding_window = 0;
  const std::string key = settings.Key("attention.sliding_window_pattern");
  const MetadataValue* pattern = settings.metadata().Find(key);
  if (config.sliding_window == 0 || pattern == nullptr) return OkStatus();
  const auto* slides = std::get_if<std::vector<bool>>(pattern);
  if (slides == nullptr || std::ssize(*slides) != config.layers) {
    return InvalidArgument("{} must hold a bool for each of the {} layers", key, config.layers);
  }
  for (int layer = 0; layer < config.layers; ++layer) {
    if (!(*slides)[layer]) config.full_layers.push_back(layer);
  }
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

KvLayout ModelConfig::kv_layout(DType type) const {
  const int full = sliding_window > 0 ? static_cast<int>(full_layers.size()) : layers;
  // All groups share one pool, so they have equally many layers.
  const int per_group = std::gcd(full, layers - full);
  return {layers / per_group,          per_group,     kv_heads, head_dim, type,
          (layers - full) / per_group, sliding_window};
}

KvSlot ModelConfig::kv_slot(int layer) const {
  int index = layer;
  if (sliding_window > 0) {
    const auto next_full = std::ranges::lower_bound(full_layers, layer);
    const int full_before = static_cast<int>(next_full - full_layers.begin());
    const bool is_full = next_full != full_layers.end() && *next_full == layer;
    index = is_full ? full_before : static_cast<int>(full_layers.size()) + layer - full_before;
  }
  const int per_group = kv_layout(DType::kF16).layers_per_group;
  return {index / per_group, index % per_group};
}

std::string ModelConfig::Describe() const {
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {}{}{}", architecture, layers, width,
                     hidden_width, heads, kv_heads, head_dim, vocab_size, rope.dim, rope.base,
                     norm_epsilon, rope.DescribeScaling(),
                     sliding_window > 0 ? fmt::format(" {} {}", sliding_window, full_layers) : "");
}

StatusOr<ModelConfig> ReadModelConfig(const Checkpoint& checkpoint, const RopeOverrides& overrides,
                                      int max_context) {
  ModelConfig config;
  RW_ASSIGN_OR_RETURN(config.architecture, checkpoint.metadata().GetString("general.architecture"));
  RW_ASSIGN_OR_RETURN(const Architecture* architecture, FindArchitecture(config.architecture));
  const ModelSettings settings(checkpoint.metadata(), config.architecture);
  RW_RETURN_IF_ERROR(RefuseUnsupported(settings));
  RW_ASSIGN_OR_RETURN(config.layers, settings.Count("block_count", 1, kMaxLayers));
  RW_ASSIGN_OR_RETURN(config.width, settings.Count("embedding_length", 1, kMaxWidth));
  RW_ASSIGN_OR_RETURN(config.hidden_width, settings.Count("feed_forward_length", 1, kMaxWidth));
  RW_ASSIGN_OR_RETURN(config.context, settings.Count("context_length", 1, kMaxModelContext));
  RW_ASSIGN_OR_RETURN(config.norm_epsilon, settings.Number(architecture->epsilon_key, 0, 1));
  RW_ASSIGN_OR_RETURN(config.vocab_size, ReadVocabSize(checkpoint));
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
  RW_RETURN_IF_ERROR(ReadWindow(settings, config));
  return config;
}

}  // namespace ropewalk
