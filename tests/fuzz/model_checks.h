// What must hold of any model or tokenizer that loads, however odd its file.
#pragma once

#include <filesystem>
#include <string_view>

#include "runtime/text/tokenizer/tokenizer.h"

namespace ropewalk::fuzz {

// Returns whether the model opens.
bool CheckModelAt(const std::filesystem::path& path);

void CheckTokenizer(const text::Tokenizer& tokenizer, std::string_view text);

}  // namespace ropewalk::fuzz
