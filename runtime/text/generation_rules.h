// What a folder's generation_config.json says about which tokens may be generated.
#pragma once

#include <filesystem>

#include "base/status.h"
#include "runtime/text/tokenizer_spec.h"

namespace ropewalk {

// Adds the suppressed tokens. The end tokens must be there already.
Status ReadGenerationRules(const std::filesystem::path& folder, TokenizerSpec& spec);

}  // namespace ropewalk
