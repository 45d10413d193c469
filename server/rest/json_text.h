// Writes JSON: Object({{"id", id}, {"tags", Array({"a", "b"})}, {"note", If(verbose, note)}}).
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace ropewalk::server::rest {

// One value, already written. One made by default is left out of objects and arrays.
class JsonText {
 public:
  JsonText() = default;
  // NOLINTBEGIN(google-explicit-constructor): these are what make a literal read like JSON.
  JsonText(std::nullptr_t) : text_("null") {}
  JsonText(std::string_view text) { AppendQuoted(text, text_); }
  JsonText(const std::string& text) : JsonText(std::string_view(text)) {}
  JsonText(const char* text) : JsonText(std::string_view(text)) {}
  JsonText(bool value) : text_(value ? "true" : "false") {}
  JsonText(std::integral auto value) : text_(std::to_string(value)) {}
  // The fewest digits that give the same float back; null if it is not finite.
  JsonText(float value);
  JsonText(const std::vector<JsonText>& items);
  template <typename T>
  JsonText(const std::optional<T>& value) : JsonText(value ? JsonText(*value) : nullptr) {}
  // NOLINTEND(google-explicit-constructor)

  // `text` is valid JSON, or empty for a value to leave out.
  static JsonText Raw(std::string text);

  bool omitted() const { return text_.empty(); }
  const std::string& text() const& { return text_; }
  std::string text() && { return std::move(text_); }

 private:
  std::string text_;
};

using JsonMember = std::pair<std::string_view, JsonText>;

JsonText Object(std::span<const JsonMember> members);
inline JsonText Object(std::initializer_list<JsonMember> members = {}) {
  return Object(std::span(members.begin(), members.end()));
}
inline JsonText Array(std::initializer_list<JsonText> items = {}) {
  return std::vector<JsonText>(items);
}
// The members of two objects in one.
JsonText Merged(const JsonText& first, const JsonText& second);

inline JsonText If(bool condition, JsonText value) {
  return condition ? std::move(value) : JsonText();
}
inline JsonText NullUnless(bool condition, JsonText value) {
  return condition ? std::move(value) : nullptr;
}

// An array of `write(item)` for each item.
template <typename Items, typename Writer>
JsonText ArrayOf(const Items& items, const Writer& write) {
  std::vector<JsonText> written;
  written.reserve(items.size());
  for (const auto& item : items) written.push_back(write(item));
  return written;
}
template <typename Items>
JsonText ArrayOf(const Items& items) {
  return ArrayOf(items, [](const auto& item) { return JsonText(item); });
}

// A server-sent event, with a name unless `name` is empty.
std::string ServerEvent(std::string_view name, const JsonText& data);

}  // namespace ropewalk::server::rest
