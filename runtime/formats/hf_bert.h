// BERT and DistilBERT, with the files that sentence-transformers keeps beside them.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "base/status.h"
#include "runtime/formats/hf_architectures.h"

namespace ropewalk {

// `config` is the folder's config.json.
bool IsBertConfig(const nlohmann::json& config);
StatusOr<HfModel> ReadBertModel(const std::filesystem::path& folder, const nlohmann::json& config);

}  // namespace ropewalk
