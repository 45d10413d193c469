#include "runtime/formats/hf_side_files.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "base/sampling_params.h"
#include "runtime/formats/json_file.h"

namespace ropewalk::formats {

namespace {

constexpr char kGenerationConfigFile[] = "generation_config.json";

// What else makes transformers choose other tokens, with the number that turns it off, if any.
constexpr std::pair<const char*, std::optional<int>> kUnsupportedRules[] = {
    {"begin_suppress_tokens", {}},
    {"constraints", {}},
    {"dola_layers", {}},
    {"encoder_no_repeat_ngram_size", 0},
    {"encoder_repetition_penalty", 1},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"exponential_decay_length_penalty", {}},
    {"force_words_ids", {}},
    {"forced_bos_token_id", {}},
    {"forced_eos_token_id", {}},
    {"guidance_scale", 1},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"no_repeat_ngram_size", 0},
    {"num_beams", 1},
    {"penalty_alpha", 0},
    {"sequence_bias", {}},
    {"stop_strings", {}},
    {"top_h", {}},
    {"typical_p", 1},
    {"watermarking_config", {}},
};

std::optional<std::string> FindUnsupportedRule(const nlohmann::json& rules) {
  for (const auto& [key, off] : kUnsupportedRules) {
    const auto value = rules.find(key);
    if (value == rules.end() || value->empty() || (off && *value == *off)) continue;
    return fmt::format("{} {}", key, value->dump(-1, ' ', /*ensure_ascii=*/true).substr(0, 80));
  }
  for (const nlohmann::json& word : rules.value("bad_words_ids", nlohmann::json())) {
    if (!word.is_array() || word.size() != 1) return "bad_words_ids of several tokens";
  }
  return std::nullopt;
}

}  // namespace

StatusOr<nlohmann::json> ReadGenerationConfig(const std::filesystem::path& folder) {
  for (const char* name : {kGenerationConfigFile, "config.json"}) {
    StatusOr<nlohmann::json> config = ReadJsonFile(folder / name);
    if (!absl::IsNotFound(config.status())) return config;
  }
  return nlohmann::json::object();
}

Status ReadHfSampling(const std::filesystem::path& folder, Metadata& metadata) {
  RW_ASSIGN_OR_RETURN(const nlohmann::json config, ReadGenerationConfig(folder));
  if (const auto rule = FindUnsupportedRule(config)) metadata.Set(kUnsupportedRuleKey, *rule);
  // An old config.json has transformers' own top_k of 50, which says nothing about the model.
  if (std::error_code ignored; !exists(folder / kGenerationConfigFile, ignored)) return OkStatus();
  for (const SamplingField& field : kSamplingFields) {
    const auto value = config.find(field.name);
    if (field.model_key.empty() || value == config.end() || value->is_null()) continue;
    const std::string key(field.model_key);
    if (!value->is_number()) {
      metadata.Set(key, value->dump());  // refused later, and only if the defaults are used
    } else if (field.is_whole()) {
      metadata.Set(key, static_cast<int32_t>(std::clamp<double>(*value, 0, INT32_MAX)));
    } else {
      constexpr double kMost = std::numeric_limits<float>::max();
      metadata.Set(key, static_cast<float>(std::clamp<double>(*value, -kMost, kMost)));
    }
  }
  return OkStatus();
}

}  // namespace ropewalk::formats
