// The files that sentence-transformers keeps beside a model, which say how it makes embeddings.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/formats/hf_checkpoint.h"

namespace ropewalk {

inline constexpr std::string_view kModulesFile = "modules.json";
inline constexpr std::string_view kSentenceInputFile = "sentence_bert_config.json";
inline constexpr std::string_view kSentenceModelFile = "config_sentence_transformers.json";

// The config.json of each module that has settings, relative to `folder`.
StatusOr<std::vector<std::string>> ListModuleSettings(const std::filesystem::path& folder);

// Adds what modules.json describes, if there is one. Errors name files relative to `folder`.
Status ReadSentenceModules(const std::filesystem::path& folder, HfModel& model);

// Adds the longest input, if the folder's files give one.
Status ReadInputLimit(const std::filesystem::path& folder, HfModel& model);

}  // namespace ropewalk
