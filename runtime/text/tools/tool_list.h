#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/tools/tool_call.h"

namespace ropewalk {

struct Tool {
  std::string name;
  std::string parameters_json;
  bool strict = false;
};

// A call's name is read up to the first character that is not one of these.
constexpr bool IsToolNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("_-.:/").find(c) != std::string_view::npos;
}

// Reads those of ChatOptions::tools_json that `choice` allows, and checks that `choice` can be met.
StatusOr<std::vector<Tool>> ReadTools(std::string_view tools_json, const ToolChoice& choice);

// Letters and digits that depend on `source` alone.
std::string CallIdFrom(std::string_view source, size_t length);

}  // namespace ropewalk
