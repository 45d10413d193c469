// A Hugging Face folder, renamed and reordered to read like a GGUF file.
#pragma once

#include <filesystem>
#include <memory>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk {

StatusOr<std::unique_ptr<Checkpoint>> OpenHfFolder(const std::filesystem::path& folder);

}  // namespace ropewalk
