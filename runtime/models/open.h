// Opens a model's files. A folder needs its family to be read as GGUF.
#pragma once

#include <filesystem>
#include <memory>

#include "base/status.h"
#include "runtime/formats/hf_checkpoint.h"

namespace ropewalk {

// Opens a GGUF file (any part of a split one) or a Hugging Face folder.
StatusOr<std::unique_ptr<Checkpoint>> OpenCheckpoint(const std::filesystem::path& path);

// A config.json may speak of a prediction head that was not saved, so the caller says if one was.
StatusOr<HfModel> ReadHfModel(const std::filesystem::path& folder,
                              bool has_prediction_head = false);

}  // namespace ropewalk
