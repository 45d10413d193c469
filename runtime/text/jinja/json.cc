#include "runtime/text/jinja/operations.h"

#include <absl/strings/numbers.h>

#include <cmath>
#include <string>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

std::string JsonEscape(char32_t c, bool ensure_ascii) {
  if (c >= ' ' && c != '"' && c != '\\' && (c < 0x7F || !ensure_ascii)) return {};
  const size_t named = std::u32string_view(U"\"\\\b\f\n\r\t").find(c);
  if (named != std::string::npos) return {'\\', R"("\bfnrt)"[named]};
  const uint32_t code = c;
  if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

Text Scalar(const Value& value) {
  if (value.is_none()) return Text("null");
  if (value.is_bool()) return Text(value.IsTrue() ? "true" : "false");
  if (!value.is_number() && !value.object_as<BigInteger>()) {
    value.FailExpected("a value that JSON can hold");
  }
  if (value.is_float() && std::isnan(value.AsNumber())) return Text("NaN");
  if (value.is_float() && std::isinf(value.AsNumber())) {
    return Text(value.AsNumber() < 0 ? "-Infinity" : "Infinity");
  }
  return Repr(value);
}

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  void Write(const Value& value, int level) {
    if (const Text* text = value.text()) {
      const auto escape = [&](char32_t c) { return JsonEscape(c, style_.ensure_ascii); };
      out.Append("\"").Append(Substitute(*text, escape)).Append("\"");
    } else if (const Dict* dict = value.dict()) {
      List pairs = dict->View(List::kItems);
      if (style_.sort_keys) pairs = List(SortByKeys(pairs, dict->View(List::kKeys), false));
      WriteItems(pairs, /*are_pairs=*/true, level);
    } else if (value.list() && value.list()->kind() <= List::kTuple) {
      WriteItems(*value.list(), /*are_pairs=*/false, level);
    } else {
      out.Append(Scalar(value));
    }
  }

  Text out;

 private:
  void WriteItems(const List& items, bool are_pairs, int level) {
    out.Append(are_pairs ? "{" : "[");
    for (const Value& item : items) {
      if (&item != items.begin()) out.Append(style_.item_separator);
      BreakLine(level + 1);
      if (are_pairs) {
        const Value& key = (*item.list())[0];
        Write(key.text() ? key : Scalar(key), level);
        out.Append(style_.key_separator);
      }
      Write(are_pairs ? (*item.list())[1] : item, level + 1);
    }
    if (!items.empty()) BreakLine(level);
    out.Append(are_pairs ? "}" : "]");
  }

  void BreakLine(int level) {
    if (style_.indent) out.Append("\n").AppendRepeated(*style_.indent, level);
  }

  const JsonStyle& style_;
};

// As in Python, an integer has any number of digits.
Value FromNumber(const std::string& spelling) {
  if (int64_t whole = 0; absl::SimpleAtoi(spelling, &whole)) return whole;
  double value = 0;
  if (spelling.find_first_of(".eE") != std::string::npos && absl::SimpleAtod(spelling, &value))
    return value;
  return {MakeMetered<BigInteger>(Text(spelling, /*marked=*/true))};
}

}  // namespace

Value FromJson(JsonView json, std::string_view what, int depth) {
  if (!json.given()) return {};
  if (json.is_bool()) return *json.Bool();
  if (json.is_number()) return FromNumber(json.Text());
  if (json.is_string()) return Text(json.String(), /*marked=*/true);
  if (depth == kMaxValueDepth) FailOverLimit("{} is nested more than {} deep", what, depth);
  if (json.is_array()) {
    Vector<Value> items;
    for (const JsonView item : json.Items()) items.push_back(FromJson(item, what, depth + 1));
    return List(std::move(items));
  }
  Dict dict;
  for (const auto& [key, value] : json.Members()) {
    dict.Set(Text(key, /*marked=*/true), FromJson(value, what, depth + 1));
  }
  return dict;
}

Text WriteJson(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.Write(value, 0);
  return writer.out;
}

}  // namespace ropewalk::jinja
