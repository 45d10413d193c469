#include "runtime/text/generation_rules.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "runtime/formats/json_file.h"
#include "runtime/text/tokenizer_json.h"

namespace ropewalk {
namespace {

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

Status Suppress(const char* key, const nlohmann::json& id, TokenizerSpec& spec) {
  if (!id.is_number_integer())
    return InvalidArgument("{}: {:.80} is not a token id", key, id.dump());
  if (id >= 0 && id < kMaxTokens) spec.suppressed_ids.push_back(id.get<int32_t>());
  return OkStatus();
}

Status ReadRules(const nlohmann::json& rules, TokenizerSpec& spec) {
  for (const auto& [key, off] : kUnsupportedRules) {
    const nlohmann::json& value = Member(rules, key);
    if (value.empty() || (off && value == *off)) continue;
    return Unimplemented("{} {:.80} is not supported; remove it to generate without it", key,
                         value.dump());
  }
  for (const nlohmann::json& id : Member(rules, "suppress_tokens")) {
    RW_RETURN_IF_ERROR(Suppress("suppress_tokens", id, spec));
  }
  for (const nlohmann::json& word : Member(rules, "bad_words_ids")) {
    if (!word.is_array() || word.size() != 1) {
      return Unimplemented("bad_words_ids: {:.80} is not supported; only a list of one id is",
                           word.dump());
    }
    // transformers never takes an end token for a bad word.
    const auto is_it = [&word](int32_t id) { return word[0] == id; };
    if (std::ranges::any_of(spec.end_ids, is_it)) continue;
    RW_RETURN_IF_ERROR(Suppress("bad_words_ids", word[0], spec));
  }
  return OkStatus();
}

}  // namespace

Status ReadGenerationRules(const std::filesystem::path& folder, TokenizerSpec& spec) {
  // Older models keep them in config.json.
  for (const char* name : {"generation_config.json", "config.json"}) {
    const StatusOr<nlohmann::json> rules = ReadJsonFile(folder / name);
    if (absl::IsNotFound(rules.status())) continue;
    RW_RETURN_IF_ERROR(rules.status());
    return WithContext(ReadRules(*rules, spec), (folder / name).string());
  }
  return OkStatus();
}

}  // namespace ropewalk
