#pragma once

#include <cstdint>
#include <filesystem>

#include "base/status.h"
#include "runtime/formats/metadata.h"

namespace ropewalk {

// Sets tokenizer.ggml.* and tokenizer.chat_template from a Hugging Face folder, padding the
// vocabulary to `vocab_size`, the model's number of rows. What GGUF cannot express is an error.
Status AddVocabulary(const std::filesystem::path& folder, int64_t vocab_size, Metadata& metadata);

}  // namespace ropewalk
