// Completes tokenizer.json with the files beside it, which name the tokens' roles and the template.
#include <algorithm>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "base/file.h"
#include "base/status.h"
#include "runtime/formats/hf_side_files.h"
#include "runtime/formats/json_file.h"
#include "runtime/text/tokenizer/tokenizer.h"
#include "runtime/text/tokenizer/tokenizer_json.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"
#include "runtime/text/tokenizer/word_piece.h"

namespace ropewalk::text {
namespace {

using Json = nlohmann::json;

// What a folder's generation_config.json says about which tokens may be generated.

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

// Adds the suppressed tokens. The end tokens must be there already.
Status ReadGenerationRules(const std::filesystem::path& folder, TokenizerSpec& spec) {
  RW_ASSIGN_OR_RETURN(const nlohmann::json rules, formats::ReadGenerationConfig(folder));
  return WithContext(ReadRules(rules, spec), folder.string());
}

namespace fs = std::filesystem;

constexpr size_t kMaxEndTokens = 256;

struct ConfigFile {
  std::string name;
  Json json;  // null if the file is absent

  // Calls `read` with a member, unless that is missing or null.
  Status Read(std::string_view key, const std::function<Status(const Json&)>& read) const {
    const Json& value = Member(json, key);
    if (value.is_null()) return OkStatus();
    return ReadSection(fmt::format("{}: {}", name, key), [&] { return read(value); });
  }
};

StatusOr<ConfigFile> ReadOptional(const fs::path& path) {
  StatusOr<Json> json = formats::ReadJsonFile(path);
  if (absl::IsNotFound(json.status())) return ConfigFile{path.string(), nullptr};
  if (!json.ok()) return json.status();
  return ConfigFile{path.string(), *std::move(json)};
}

// Some models list tokens here that were added after tokenizer.json was written.
Status ReadLaterTokens(const Json& tokens, TokenizerSpec& spec) {
  for (const auto& [key, token] : tokens.items()) {
    int64_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) {
      return InvalidArgument("'{:.80}' is not a token id", key);
    }
    if (id >= 0 && id < std::ssize(spec.pieces) && !spec.pieces[id].empty()) continue;
    RW_RETURN_IF_ERROR(ReadAddedToken(token, id, spec));
  }
  return OkStatus();
}

Status ReadTokenNames(const ConfigFile& file, TokenizerSpec& spec) {
  for (const char* name : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                           "cls_token", "mask_token"}) {
    RW_RETURN_IF_ERROR(file.Read(name, [&](const Json& token) {
      spec.template_tokens.emplace(
          name, (token.is_object() ? token.at("content") : token).get<std::string>());
      return OkStatus();
    }));
  }
  return OkStatus();
}

// As in transformers, a token with this role is special even if tokenizer.json does not add it.
std::optional<int32_t> ClaimToken(const std::string& role, TokenizerSpec& spec) {
  const auto name = spec.template_tokens.find(role);
  if (name == spec.template_tokens.end()) return std::nullopt;
  const std::optional<int32_t> id = FindPiece(spec, name->second);
  if (id && std::ranges::find(spec.added, *id, &AddedToken::id) == spec.added.end()) {
    spec.added.push_back({.id = *id, .special = true, .also_ordinary = true});
  }
  return id;
}

// One id or a list. A config often keeps its class's default, which may be no token at all.
Status AppendIds(const Json& value, const TokenizerSpec& spec, std::vector<int32_t>& ids) {
  if (value.size() > kMaxEndTokens) return InvalidArgument("over {} ids", kMaxEndTokens);
  for (const Json& item : value) {
    if (!item.is_number_integer()) return InvalidArgument("{:.80} is not a token id", item.dump());
    const auto id = item.get<int64_t>();
    if (id < 0 || id >= std::ssize(spec.pieces) || std::ranges::count(ids, id) > 0) continue;
    ids.push_back(static_cast<int32_t>(id));
  }
  return OkStatus();
}

Status ReadRoles(const fs::path& folder, const ConfigFile& config, TokenizerSpec& spec) {
  RW_ASSIGN_OR_RETURN(const ConfigFile names, ReadOptional(folder / "special_tokens_map.json"));
  // The first to name a role wins. transformers prefers the map only in its older layout.
  const bool newer = config.json.contains("added_tokens_decoder");
  RW_RETURN_IF_ERROR(ReadTokenNames(newer ? config : names, spec));
  RW_RETURN_IF_ERROR(ReadTokenNames(newer ? names : config, spec));

  std::vector<int32_t> bos_ids = spec.prefix_ids;
  if (const auto id = ClaimToken("bos_token", spec)) bos_ids.push_back(*id);
  if (const auto id = ClaimToken("eos_token", spec)) spec.end_ids.push_back(*id);
  for (const char* name : {"generation_config.json", "config.json"}) {
    RW_ASSIGN_OR_RETURN(const ConfigFile file, ReadOptional(folder / name));
    RW_RETURN_IF_ERROR(
        file.Read("bos_token_id", [&](const Json& ids) { return AppendIds(ids, spec, bos_ids); }));
    RW_RETURN_IF_ERROR(file.Read(
        "eos_token_id", [&](const Json& ids) { return AppendIds(ids, spec, spec.end_ids); }));
  }

  // GPT-2's files leave the names to its Python class. A null, as in Qwen's, means none.
  if (!bos_ids.empty()) {
    spec.bos_id = bos_ids[0];
    if (!config.json.contains("bos_token")) {
      spec.template_tokens.emplace("bos_token", spec.pieces[bos_ids[0]]);
    }
  }
  if (!spec.end_ids.empty() && !config.json.contains("eos_token")) {
    spec.template_tokens.emplace("eos_token", spec.pieces[spec.end_ids[0]]);
  }
  return OkStatus();
}

Status ReadWhatToAdd(const ConfigFile& config, TokenizerSpec& spec) {
  RW_RETURN_IF_ERROR(config.Read("add_bos_token", [&](const Json& adds) {
    if (adds.get<bool>() && spec.bos_id) spec.prefix_ids = {*spec.bos_id};
    return OkStatus();
  }));
  return config.Read("add_eos_token", [&](const Json& adds) {
    if (adds.get<bool>() && !spec.end_ids.empty()) spec.suffix_ids = {spec.end_ids[0]};
    return OkStatus();
  });
}

// As in transformers, files of templates replace all of the config's.
Status ReadChatTemplates(const fs::path& folder, const ConfigFile& config, TokenizerSpec& spec) {
  bool has_files = false;
  for (const auto& [name, source] :
       {std::pair{"chat_template.jinja", &spec.chat_template},
        {"additional_chat_templates/tool_use.jinja", &spec.tool_template}}) {
    StatusOr<std::string> file = ReadWholeFile(folder / name, kMaxTemplateFileBytes);
    if (absl::IsNotFound(file.status())) continue;
    RW_ASSIGN_OR_RETURN(*source, std::move(file));
    has_files = true;
  }
  if (has_files) return OkStatus();
  return config.Read("chat_template", [&](const Json& value) {
    if (!value.is_array()) {
      value.get_to(spec.chat_template);
      return OkStatus();
    }
    for (const Json& named : value) {
      if (named.at("name") == "default") named.at("template").get_to(spec.chat_template);
      if (named.at("name") == "tool_use") named.at("template").get_to(spec.tool_template);
    }
    return OkStatus();
  });
}

// transformers builds BERT's normalizer from these settings, whatever tokenizer.json says.
Status ReadBertNormalizer(const ConfigFile& config, TokenizerSpec& spec) {
  BertNormalizer normalizer = BertNormalizer::Of(spec.normalizer);
  std::vector<NormalizerStep> steps;
  normalizer.AddTo(steps);
  const std::string kind = Member(config.json, "tokenizer_class").dump();
  if (steps != spec.normalizer || kind.find("BertTokenizer") == kind.npos) return OkStatus();
  const auto read = [&](const char* key, bool& setting) {
    return config.Read(key, [&](const Json& value) {
      value.get_to(setting);
      return OkStatus();
    });
  };
  RW_RETURN_IF_ERROR(read("tokenize_chinese_chars", normalizer.space_ideographs));
  RW_RETURN_IF_ERROR(read("do_lower_case", normalizer.lowercase));
  if (config.json.contains("do_lower_case")) normalizer.strip_accents = normalizer.lowercase;
  RW_RETURN_IF_ERROR(read("strip_accents", normalizer.strip_accents));
  spec.normalizer.clear();
  normalizer.AddTo(spec.normalizer);
  return OkStatus();
}

// sentence-transformers may lower the case of a text before the tokenizer sees it.
Status ReadSentenceConfig(const fs::path& folder, TokenizerSpec& spec) {
  RW_ASSIGN_OR_RETURN(const ConfigFile file, ReadOptional(folder / "sentence_bert_config.json"));
  return file.Read("do_lower_case", [&](const Json& lowers) {
    const NormalizerStep step{NormalizerStep::Kind::kLowercase};
    if (lowers.get<bool>() && std::ranges::count(spec.normalizer, step) == 0) {
      spec.normalizer.push_back(step);
    }
    return OkStatus();
  });
}

}  // namespace

StatusOr<TokenizerSpec> ReadFolderTokenizer(const fs::path& folder) {
  StatusOr<TokenizerJson> file = ReadTokenizerJson(folder / "tokenizer.json");
  if (absl::IsNotFound(file.status())) {
    return NotFound(
        "{} has no tokenizer.json; transformers writes one with "
        "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
        folder.string());
  }
  if (!file.ok()) return file.status();
  TokenizerSpec& spec = file->spec;

  RW_ASSIGN_OR_RETURN(const ConfigFile config, ReadOptional(folder / "tokenizer_config.json"));
  RW_RETURN_IF_ERROR(config.Read("added_tokens_decoder",
                                 [&](const Json& list) { return ReadLaterTokens(list, spec); }));
  RW_RETURN_IF_ERROR(config.Read("split_special_tokens", [](const Json& splits) {
    return splits.get<bool>() ? Unimplemented("true is not supported") : OkStatus();
  }));
  RW_RETURN_IF_ERROR(ReadRoles(folder, config, spec));
  SettleTurnEnds(spec);
  if (!spec.word_piece) RW_RETURN_IF_ERROR(ReadGenerationRules(folder, spec));
  if (!file->says_what_to_add) RW_RETURN_IF_ERROR(ReadWhatToAdd(config, spec));
  RW_RETURN_IF_ERROR(ReadChatTemplates(folder, config, spec));
  if (spec.word_piece) RW_RETURN_IF_ERROR(ReadBertNormalizer(config, spec));
  if (spec.word_piece) RW_RETURN_IF_ERROR(ReadSentenceConfig(folder, spec));
  return std::move(spec);
}

}  // namespace ropewalk::text
