// JSON that a request holds as text.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/status.h"

namespace ropewalk::grammar {

using Json = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 128;
// An ordered object finds a key by looking at each.
inline constexpr size_t kMaxJsonKeys = 4096;

// Keeps the order of keys. `what` names the text in errors.
StatusOr<Json> ParseJson(std::string_view text, std::string_view what);

}  // namespace ropewalk::grammar
