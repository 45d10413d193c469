#pragma once

#include <optional>
#include <string_view>

#include "base/json.h"
#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

// JSON is from a request, so every string and key is marked. `what` names it in errors.
Value FromJson(JsonView json, std::string_view what, int depth = 0);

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
