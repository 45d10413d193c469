#include "runtime/text/grammar/json.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "runtime/text/utf8.h"

namespace ropewalk::grammar {
namespace {

// Runs before the parser, so that nothing too deep to copy or too wide to search is ever built.
Status CheckShape(std::string_view text, std::string_view what) {
  std::vector<size_t> keys;  // of each open array and object
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') ++i;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '[' || c == '{') {
      keys.push_back(0);
      if (keys.size() > kMaxJsonDepth) {
        return InvalidArgument("{} is nested more than {} deep", what, kMaxJsonDepth);
      }
    } else if ((c == ']' || c == '}') && !keys.empty()) {
      keys.pop_back();
    } else if (c == ':' && !keys.empty() && ++keys.back() > kMaxJsonKeys) {
      return InvalidArgument("{} has an object with more than {} keys", what, kMaxJsonKeys);
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<Json> ParseJson(std::string_view text, std::string_view what) {
  RW_RETURN_IF_ERROR(CheckShape(text, what));
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);  // the library's own error code
    return InvalidArgument("{} is not valid JSON: {}", what, RepairUtf8(cause.substr(0, 200)));
  }
}

}  // namespace ropewalk::grammar
