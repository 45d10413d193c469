#include "runtime/hub/hub_files.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <optional>

#include "base/file.h"
#include "runtime/formats/gguf.h"
#include "runtime/formats/hf_checkpoint.h"
#include "runtime/formats/hf_side_files.h"
#include "runtime/formats/safetensors.h"

namespace ropewalk::hub {
namespace {

constexpr std::string_view kDefaultTag = "Q4_K_M";
constexpr size_t kMaxRevisionBytes = 200;
constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kOptionalFiles[] = {
    "generation_config.json",    "tokenizer.json",      "tokenizer_config.json",
    "special_tokens_map.json",   "chat_template.jinja", "additional_chat_templates/tool_use.jinja",
    formats::kAdapterConfigFile, formats::kModulesFile, formats::kSentenceInputFile,
    formats::kSentenceModelFile};

bool IsRepoName(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
  };
  // The cache joins owner and name with "--".
  return !name.empty() && name.size() <= 96 && std::ranges::all_of(name, allowed) &&
         name.front() != '.' && name.front() != '-' && name.back() != '-' &&
         name.find("--") == name.npos && name.find("..") == name.npos;
}

// It becomes a file's name in the cache.
bool IsRevision(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-.+/").find(c) != std::string_view::npos;
  };
  return name.size() <= kMaxRevisionBytes && IsSafeFileName(name) &&
         std::ranges::all_of(name, allowed);
}

std::string Lower(std::string_view text) { return absl::AsciiStrToLower(std::string(text)); }

// The tag is a whole word of the name: F16 is not in BF16, nor Q4_0 in Q4_0_4_4.
bool HasTag(std::string_view stem, std::string_view tag) {
  const std::string name = "/" + Lower(stem) + "/";
  const std::string word = Lower(tag);
  for (size_t at = name.find(word, 1); at != name.npos; at = name.find(word, at + 1)) {
    if (std::string_view("/-._").find(name[at - 1]) != name.npos &&
        std::string_view("/-.").find(name[at + word.size()]) != name.npos) {
      return true;
    }
  }
  return false;
}

// A draft model or an importance matrix. Whole models have "MTP" in capitals in their names, or
// "imatrix" beside their weight type.
bool IsCompanion(std::string_view stem) {
  const std::string path = "/" + std::string(stem);
  const std::string name = path.substr(path.rfind('/'));
  const auto marks_draft = [&](const std::string& word) {
    const size_t at = name.find(word + "-");
    return (at != name.npos && std::isalnum(static_cast<unsigned char>(name[at - 1])) == 0) ||
           Lower(name).starts_with("/" + word + "-") ||
           Lower(path).find("/" + word + "/") != path.npos;
  };
  if (std::ranges::any_of(std::array{"mtp", "eagle3", "dflash", "dspark"}, marks_draft))
    return true;
  const std::string lower = Lower(name);
  const auto starts_type = [](char c, char next) { return c == 'q' && next >= '1' && next <= '8'; };
  return lower.find("imatrix") != lower.npos &&
         std::ranges::adjacent_find(lower, starts_type) == lower.end();
}

// From a model's name, without part numbers and extension, to one of its files.
using GgufModels = std::map<std::string, std::string>;

GgufModels ListGgufModels(const std::vector<std::string>& listing) {
  GgufModels models;
  for (const std::string& name : listing) {
    if (!name.ends_with(kExtension) || HasTag(name, "mmproj")) continue;
    if (const std::optional<formats::SplitName> split = formats::SplitName::Parse(name)) {
      if (split->count >= 1 && split->count <= formats::kMaxModelFiles)
        models.emplace(split->stem, name);
    } else {
      models[name.substr(0, name.size() - kExtension.size())] = name;
    }
  }
  return models;
}

std::string JoinStems(const GgufModels& models) {
  std::vector<std::string_view> stems;
  for (const auto& [stem, file] : models) stems.push_back(stem);
  return fmt::to_string(fmt::join(stems, ", ")).substr(0, 2000);
}

StatusOr<std::string> ChooseGguf(GgufModels models, std::string_view tag) {
  for (const auto& [stem, file] : models) {
    if (tag == stem || tag == file) return file;
  }
  const auto is_companion = [](const auto& model) { return IsCompanion(model.first); };
  if (!std::ranges::all_of(models, is_companion)) std::erase_if(models, is_companion);
  if (tag.empty() && models.size() == 1) return models.begin()->second;
  if (tag.empty()) tag = kDefaultTag;
  GgufModels matches;
  for (const auto& [stem, file] : models) {
    if (HasTag(stem, tag)) matches.emplace(stem, file);
  }
  if (matches.size() == 1) return matches.begin()->second;
  if (matches.empty()) {
    return NotFound("no GGUF file is tagged {}; put one of these after the colon: {}", tag,
                    JoinStems(models));
  }
  return InvalidArgument("several GGUF files are tagged {}; put one of these after the colon: {}",
                         tag, JoinStems(matches));
}

}  // namespace

StatusOr<HubId> ParseHubId(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view pinned = text.substr(0, colon);
  const std::string_view repo = pinned.substr(0, pinned.find('@'));
  const std::string_view revision = repo == pinned ? "main" : pinned.substr(repo.size() + 1);
  const std::string_view tag = colon == text.npos ? "" : text.substr(colon + 1);
  const size_t slash = repo.find('/');
  // A mistyped path should not be sent to the hub.
  const bool names_file = text == repo && (repo.ends_with(kExtension) || repo.ends_with(".json") ||
                                           repo.ends_with(".safetensors"));
  if (slash == repo.npos || names_file || !IsRepoName(repo.substr(0, slash)) ||
      !IsRepoName(repo.substr(slash + 1)) || !IsRevision(revision) ||
      (text != pinned && !IsSafeFileName(tag))) {
    return NotFound(
        "model \"{}\" not found: no such file or folder, and not a hub id such as "
        "owner/name, owner/name:Q4_K_M or owner/name@REVISION",
        text);
  }
  return HubId{std::string(repo), std::string(revision), std::string(tag)};
}

std::span<const std::string_view> OptionalFolderFiles() { return kOptionalFiles; }

StatusOr<ModelFiles> ChooseModelFiles(const std::vector<std::string>& listing,
                                      const std::string& tag) {
  const auto has = [&listing](std::string_view name) {
    return std::ranges::find(listing, name) != listing.end();
  };
  const bool has_folder = has(formats::kHfConfigFile) &&
                          (has(formats::kSafetensorsFile) || has(formats::kSafetensorsIndex));
  ModelFiles files;
  if (has_folder && tag.empty()) {
    files.folder_files.emplace_back(formats::kHfConfigFile);
    for (const std::string_view name : kOptionalFiles) {
      if (has(name)) files.folder_files.emplace_back(name);
    }
    if (!has(formats::kSafetensorsFile))
      files.folder_files.emplace_back(formats::kSafetensorsIndex);
    return files;
  }

  const GgufModels models = ListGgufModels(listing);
  if (models.empty() && has_folder) {
    return NotFound("there are no GGUF files; leave out :{0} and pass --quantize {0}", tag);
  }
  if (models.empty() && has(formats::kAdapterConfigFile)) {
    return Unimplemented("it is an adapter, and those are not supported; merge it into its model");
  }
  if (models.empty()) {
    return NotFound("there is no GGUF file, nor {} with {}", formats::kHfConfigFile,
                    formats::kSafetensorsFile);
  }
  RW_ASSIGN_OR_RETURN(const std::string file, ChooseGguf(models, tag));
  const std::optional<formats::SplitName> split = formats::SplitName::Parse(file);
  for (int number = 1; number <= (split ? split->count : 1); ++number) {
    const std::string& part = files.gguf_parts.emplace_back(split ? split->Part(number) : file);
    if (!has(part)) return NotFound("{} is missing", part);
  }
  return files;
}

}  // namespace ropewalk::hub
