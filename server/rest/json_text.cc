#include "server/rest/json_text.h"

#include <fmt/core.h>

#include <cmath>

#include "base/json.h"

namespace ropewalk::server::rest {

JsonText::JsonText(float value) : text_(std::isfinite(value) ? fmt::format("{}", value) : "null") {
  // A typed reader should not find an integer where it expects a float.
  if (text_.find_first_of(".en") == std::string::npos) text_ += ".0";
}

JsonText::JsonText(const std::vector<JsonText>& items) : text_("[") {
  for (const JsonText& item : items) {
    if (item.omitted()) continue;
    if (text_.size() > 1) text_ += ',';
    text_ += item.text_;
  }
  text_ += ']';
}

JsonText JsonText::Raw(std::string text) {
  JsonText value;
  value.text_ = std::move(text);
  return value;
}

JsonText Object(std::span<const JsonMember> members) {
  std::string text = "{";
  for (const auto& [key, value] : members) {
    if (value.omitted()) continue;
    if (text.size() > 1) text += ',';
    AppendQuoted(key, text);
    text += ':';
    text += value.text();
  }
  text += '}';
  return JsonText::Raw(std::move(text));
}

JsonText Merged(const JsonText& first, const JsonText& second) {
  if (first.text().size() <= 2) return second;
  if (second.text().size() <= 2) return first;
  std::string text = first.text();
  text.back() = ',';
  text.append(second.text(), 1);
  return JsonText::Raw(std::move(text));
}

std::string ServerEvent(std::string_view name, const JsonText& data) {
  if (name.empty()) return fmt::format("data: {}\n\n", data.text());
  return fmt::format("event: {}\ndata: {}\n\n", name, data.text());
}

}  // namespace ropewalk::server::rest
