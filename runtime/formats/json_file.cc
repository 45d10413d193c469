#include "runtime/formats/json_file.h"

#include <nlohmann/json.hpp>
#include <string>

#include "base/file.h"
#include "base/text.h"

namespace ropewalk::formats {
namespace {

size_t NonFiniteWordLength(std::string_view text) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (text.starts_with(word)) return word.size();
  }
  return 0;
}

// Enforces the limits before anything is built, and spells Python's non-finite numbers as null.
StatusOr<std::string> Screen(std::string_view text) {
  std::string screened;
  size_t copied = 0;
  int depth = 0;
  int64_t values = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{' || c == ',') {
      if (c != ',' && ++depth > kMaxJsonDepth) {
        return InvalidArgument("JSON is nested more than {} deep", kMaxJsonDepth);
      }
      if (++values > kMaxJsonValues) {
        return InvalidArgument("JSON has more than {} values", kMaxJsonValues);
      }
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (const size_t length = NonFiniteWordLength(text.substr(i)); length > 0) {
      screened.append(text.substr(copied, i - copied)).append("null");
      copied = i + length;
      i = copied - 1;
    }
  }
  screened.append(text.substr(copied));
  return screened;
}

}  // namespace

StatusOr<nlohmann::json> ParseJson(std::string_view text) {
  if (std::ssize(text) > kMaxJsonBytes) {
    return InvalidArgument("JSON has {} bytes; the limit is {}", text.size(), kMaxJsonBytes);
  }
  RW_ASSIGN_OR_RETURN(const std::string screened, Screen(text));
  try {
    return nlohmann::json::parse(screened);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    return InvalidArgument("not valid JSON: {:.300}", what.substr(what.find(' ') + 1));
  }
}

StatusOr<std::string> ReadSavedText(const std::filesystem::path& path, int64_t max_bytes) {
  RW_ASSIGN_OR_RETURN(std::string bytes, ReadWholeFile(path, max_bytes));
  StatusOr<std::string> text = DecodeSavedText(std::move(bytes));
  if (!text.ok()) return WithContext(text.status(), path.string());
  return text;
}

StatusOr<nlohmann::json> ReadJsonFile(const std::filesystem::path& path) {
  RW_ASSIGN_OR_RETURN(const std::string text, ReadSavedText(path, kMaxJsonBytes));
  StatusOr<nlohmann::json> json = ParseJson(text);
  if (!json.ok()) return WithContext(json.status(), path.string());
  if (!json->is_object()) {
    return InvalidArgument("{}: expected a JSON object, found {}", path.string(),
                           json->type_name());
  }
  return json;
}

}  // namespace ropewalk::formats
