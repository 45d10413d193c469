#include "runtime/models/config.h"

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "runtime/models/architectures.h"

namespace ropewalk {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxHeads = 1024;
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxVocabSize = 1 << 22;
constexpr int kMaxContext = 1 << 30;

// The keys under an architecture's name.
class Settings {
 public:
  Settings(const Metadata& metadata, const std::string& architecture)
      : metadata_(metadata), prefix_(architecture + ".") {}

  std::string Key(std::string_view name) const { return prefix_ + std::string(name); }

  StatusOr<int> Count(std::string_view name, int least, int most,
                      std::optional<int64_t> fallback = {}) const {
    RW_ASSIGN_OR_RETURN(const int64_t value, metadata_.GetInt(Key(name), fallback));
    if (value < least || value > most) {
      return InvalidArgument("{} is {}, but must be from {} to {}", Key(name), value, least, most);
    }
    return static_cast<int>(value);
  }

  StatusOr<double> Number(std::string_view name, double least, double most,
                          std::optional<double> fallback = {}) const {
    RW_ASSIGN_OR_RETURN(const double value, metadata_.GetFloat(Key(name), fallback));
    if (!(value >= least && value <= most)) {
      return InvalidArgument("{} is {}, but must be from {} to {}", Key(name), value, least, most);
    }
    return value;
  }

  // Switches that other runtimes honour in any architecture, and that change the arithmetic.
  Status RefuseUnsupported() const {
    RW_ASSIGN_OR_RETURN(const std::string scaling,
                        metadata_.GetString(Key("rope.scaling.type"), ""));
    if (!scaling.empty() && scaling != "none") {
      return Unimplemented("RoPE scaling '{}' is not supported", scaling);
    }
    for (const char* name : {"rope.scaling.factor", "rope.scale_linear"}) {
      RW_ASSIGN_OR_RETURN(const double factor, metadata_.GetFloat(Key(name), 1));
      if (scaling.empty() && factor != 0 && factor != 1) {
        return Unimplemented("RoPE scaling 'linear' is not supported ({} is {})", Key(name),
                             factor);
      }
    }
    RW_ASSIGN_OR_RETURN(const int64_t experts, metadata_.GetInt(Key("expert_count"), 0));
    if (experts > 1) {
      return Unimplemented("mixtures of experts are not supported ({} is {})", Key("expert_count"),
                           experts);
    }
    RW_ASSIGN_OR_RETURN(const bool causal, metadata_.GetBool(Key("attention.causal"), true));
    if (!causal)
      return Unimplemented("{} is false, which is not supported", Key("attention.causal"));
    return OkStatus();
  }

 private:
  const Metadata& metadata_;
  std::string prefix_;
};

Status ReadHeads(const Settings& settings, ModelConfig& config) {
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

Status ReadRope(const Settings& settings, ModelConfig& config) {
  RW_ASSIGN_OR_RETURN(config.rotary_dim,
                      settings.Count("rope.dimension_count", 2, config.head_dim, config.head_dim));
  if (config.rotary_dim % 2 != 0) {
    return InvalidArgument("{} is {}, but must be even", settings.Key("rope.dimension_count"),
                           config.rotary_dim);
  }
  RW_ASSIGN_OR_RETURN(config.rope_base, settings.Number("rope.freq_base", 1, 1e30, 10000));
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

std::string ModelConfig::Describe() const {
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {}", architecture, layers, width, hidden_width,
                     heads, kv_heads, head_dim, vocab_size, rotary_dim, rope_base, norm_epsilon);
}

StatusOr<ModelConfig> ReadModelConfig(const Checkpoint& checkpoint) {
  ModelConfig config;
  RW_ASSIGN_OR_RETURN(config.architecture, checkpoint.metadata().GetString("general.architecture"));
  RW_ASSIGN_OR_RETURN(const Architecture* architecture, FindArchitecture(config.architecture));
  const Settings settings(checkpoint.metadata(), config.architecture);
  RW_RETURN_IF_ERROR(settings.RefuseUnsupported());
  RW_ASSIGN_OR_RETURN(config.layers, settings.Count("block_count", 1, kMaxLayers));
  RW_ASSIGN_OR_RETURN(config.width, settings.Count("embedding_length", 1, kMaxWidth));
  RW_ASSIGN_OR_RETURN(config.hidden_width, settings.Count("feed_forward_length", 1, kMaxWidth));
  RW_ASSIGN_OR_RETURN(config.context, settings.Count("context_length", 1, kMaxContext));
  RW_ASSIGN_OR_RETURN(config.sliding_window, settings.Count("attention.sliding_window", 0,
                                                            std::numeric_limits<int>::max(), 0));
  RW_ASSIGN_OR_RETURN(config.norm_epsilon, settings.Number(architecture->epsilon_key, 0, 1));
  RW_ASSIGN_OR_RETURN(config.vocab_size, ReadVocabSize(checkpoint));
  RW_RETURN_IF_ERROR(ReadHeads(settings, config));
  if (architecture->has_rope) RW_RETURN_IF_ERROR(ReadRope(settings, config));
  return config;
}

}  // namespace ropewalk
