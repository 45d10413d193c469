#include "runtime/text/generation_rules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/formats/hf_sampling.h"
#include "runtime/text/tokenizer_json.h"

namespace ropewalk {
namespace {

Status Suppress(const char* key, const nlohmann::json& id, TokenizerSpec& spec) {
  if (!id.is_number_integer())
    return InvalidArgument("{}: {:.80} is not a token id", key, id.dump());
  if (id >= 0 && id < kMaxTokens) spec.suppressed_ids.push_back(id.get<int32_t>());
  return OkStatus();
}

Status ReadRules(const nlohmann::json& rules, TokenizerSpec& spec) {
  for (const nlohmann::json& id : Member(rules, "suppress_tokens")) {
    RW_RETURN_IF_ERROR(Suppress("suppress_tokens", id, spec));
  }
  for (const nlohmann::json& word : Member(rules, "bad_words_ids")) {
    if (!word.is_array() || word.size() != 1) continue;  // ReadHfSampling has those
    // transformers never takes an end token for a bad word.
    const auto is_it = [&word](int32_t id) { return word[0] == id; };
    if (std::ranges::any_of(spec.end_ids, is_it)) continue;
    RW_RETURN_IF_ERROR(Suppress("bad_words_ids", word[0], spec));
  }
  return OkStatus();
}

}  // namespace

Status ReadGenerationRules(const std::filesystem::path& folder, TokenizerSpec& spec) {
  RW_ASSIGN_OR_RETURN(const nlohmann::json rules, ReadGenerationConfig(folder));
  return WithContext(ReadRules(rules, spec), folder.string());
}

}  // namespace ropewalk
