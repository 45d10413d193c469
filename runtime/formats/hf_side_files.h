// What a folder says beside its config.json.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/formats/hf_checkpoint.h"
#include "runtime/formats/metadata.h"

namespace ropewalk::formats {

// Ours: the first of a folder's rules for choosing tokens that the engine cannot follow.
inline constexpr std::string_view kUnsupportedRuleKey = "ropewalk.unsupported_generation_rule";

// The folder's generation_config.json. Older models have only config.json, and keep it there.
StatusOr<nlohmann::json> ReadGenerationConfig(const std::filesystem::path& folder);

// Sets general.sampling.* and kUnsupportedRuleKey from that.
Status ReadHfSampling(const std::filesystem::path& folder, Metadata& metadata);

// The files that sentence-transformers keeps beside a model, which say how it makes embeddings.
inline constexpr std::string_view kModulesFile = "modules.json";
inline constexpr std::string_view kSentenceInputFile = "sentence_bert_config.json";
inline constexpr std::string_view kSentenceModelFile = "config_sentence_transformers.json";

// The config.json of each module that has settings, relative to `folder`.
StatusOr<std::vector<std::string>> ListModuleSettings(const std::filesystem::path& folder);

// Adds what modules.json describes, if there is one. Errors name files relative to `folder`.
Status ReadSentenceModules(const std::filesystem::path& folder, HfModel& model);

// Adds the longest input, if the folder's files give one.
Status ReadInputLimit(const std::filesystem::path& folder, HfModel& model);

}  // namespace ropewalk::formats
