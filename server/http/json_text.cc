#include "server/http/json_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/text/utf8.h"

namespace ropewalk::http {

void AppendQuoted(std::string_view text, std::string& out) {
  std::string repaired;
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; })) {
    text = repaired = RepairUtf8(text);
  }
  out += '"';
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // Some readers of events end a line at the last three of these too.
    if (byte == '"' || byte == '\\') {
      out += {'\\', text[i]};
    } else if (byte == '\n') {
      out += "\\n";
    } else if (byte < 0x20) {
      out += fmt::format("\\u{:04x}", byte);
    } else if (byte == 0xC2 && text[i + 1] == '\x85') {
      out += "\\u0085";
      i += 1;
    } else if (byte == 0xE2 && text[i + 1] == '\x80' &&
               (text[i + 2] == '\xA8' || text[i + 2] == '\xA9')) {
      out += text[i + 2] == '\xA8' ? "\\u2028" : "\\u2029";
      i += 2;
    } else {
      out += text[i];
    }
  }
  out += '"';
}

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

}  // namespace ropewalk::http
