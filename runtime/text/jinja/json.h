#pragma once

#include <optional>
#include <string_view>

#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

// Reads JSON from a request, so every string and key is marked. `what` names it in errors.
Value ReadJson(std::string_view json, std::string_view what);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;  // unset puts all on one line
  Text item_separator;
  Text key_separator;
};

// Python's json.dumps.
Text WriteJson(const Value& value, const JsonStyle& style);

}  // namespace ropewalk::jinja
