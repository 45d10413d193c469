// Reads tokenizer.json, the file of Hugging Face's `tokenizers` library.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/status.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"

namespace ropewalk::text {

struct TokenizerJson {
  TokenizerSpec spec;
  bool says_what_to_add = false;  // whether its post-processor has a template
};

StatusOr<TokenizerJson> ReadTokenizerJson(const std::filesystem::path& path);

// The rest is for the files beside it, which describe tokens in the same way.

// Null if there is no such member.
const nlohmann::json& Member(const nlohmann::json& object, std::string_view key);

// Runs `read`, turning the JSON library's exceptions into errors. Any error gets the context.
Status ReadSection(std::string_view context, const std::function<Status()>& read);

// From an object with "content" and flags.
Status ReadAddedToken(const nlohmann::json& token, int64_t id, TokenizerSpec& spec);

// model.vocab and model.merges are nearly all of a tokenizer.json, and as a JSON tree they take
// several times the time and memory of everything else in a load. So this reads them as views into
// `json`, and returns the document with null in their place for the JSON library to parse.
StatusOr<std::string> TakeBpeTables(std::string_view json, TokenizerSpec& spec);

// Gives a piece its id, which must be free.
Status PlacePiece(std::string_view piece, int64_t id, TokenizerSpec& spec);

}  // namespace ropewalk::text
