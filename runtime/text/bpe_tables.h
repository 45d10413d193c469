#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "runtime/text/tokenizer_spec.h"

namespace ropewalk {

// model.vocab and model.merges are nearly all of a tokenizer.json, and as a JSON tree they take
// several times the time and memory of everything else in a load. So this reads them as views into
// `json`, and returns the document with null in their place for the JSON library to parse.
StatusOr<std::string> TakeBpeTables(std::string_view json, TokenizerSpec& spec);

// Gives a piece its id, which must be free.
Status PlacePiece(std::string_view piece, int64_t id, TokenizerSpec& spec);

}  // namespace ropewalk
