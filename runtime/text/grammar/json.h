#pragma once

#include <string_view>

#include "base/json.h"

namespace ropewalk::grammar {

using Json = JsonTree;

// `what` names the text in errors.
StatusOr<Json> ParseJson(std::string_view text, std::string_view what);

}  // namespace ropewalk::grammar
