// Filters on strings, numbers and single values.
#include <charconv>
#include <cmath>
#include <string>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

Value Default(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"default_value", "boolean"});
  if (!value.is_undefined() && (!p[1].IsTrue() || value.IsTrue())) return value;
  return p.Has(0) ? p[0] : Text();
}

Value String(const Value& value, const Arguments& arguments) {
  arguments.RequireEmpty();
  return ToText(value);
}

Value Safe(const Value& value, const Arguments& arguments) {
  return String(value, arguments).AsText().AsMarkup();
}

Value Escape(const Value& value, const Arguments& arguments) {
  return EscapeHtml(String(value, arguments).AsText());
}

template <Case kCase>
Value ToCase(const Value& value, const Arguments& arguments) {
  return ChangeCase(String(value, arguments).AsText(), kCase);
}

Value Trim(const Value& value, const Arguments& arguments) {
  return Strip(ToText(value), Parameters(arguments, {"chars"})[0], Side::kBoth);
}

Value ReplaceFilter(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"old", "new", "count"}, 2);
  return Replace(ToText(value), ToText(p[0]), ToText(p[1]), p.IntegerOr(2, -1));
}

Value Center(const Value& value, const Arguments& arguments) {
  const int64_t width = Parameters(arguments, {"width"}).IntegerOr(0, 80);
  return Pad(ToText(value), width, Text(" "), Side::kBoth, width % 2 == 1);
}

// An indent is given as a string or as a number of spaces.
Text Indentation(const Value& width) {
  return width.text() ? *width.text() : Text().AppendRepeated(Text(" "), width.AsInteger());
}

Value Indent(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"width", "first", "blank"});
  const Text indentation = Indentation(p.Has(0) ? p[0] : int64_t{4});
  const List lines = SplitLines(Text(value.AsText()).Append("\n"), /*keep_ends=*/false);
  Text result;
  for (const Value& line : lines) {
    const bool first = &line == lines.begin();
    if (!first) result.Append("\n");
    if (first ? p[1].IsTrue() : p[2].IsTrue() || line.IsTrue()) result.Append(indentation);
    result.Append(line.AsText());
  }
  return result.AsMarkup(value.AsText().is_markup());
}

Value TruncateFilter(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"length", "killwords", "end", "leeway"});
  const int64_t length = p.IntegerOr(0, 255);
  const Text end = p.Has(2) ? p[2].AsText() : Text("...");
  if (length < Length(end)) Fail("'truncate' got a length shorter than its end");
  if (Length(value) - length <= p.IntegerOr(3, 5)) return value;
  const Text& text = value.AsText();
  Text kept = text.Slice(0, ByteOffset(text.view(), length - Length(end)));
  if (!p[1].IsTrue()) kept = Split(kept, Text(" "), 1, Side::kRight)[0].AsText();
  return kept.Append(end);
}

Value WordCount(const Value& value, const Arguments& arguments) {
  const Text text = String(value, arguments).AsText();
  int64_t words = 0;
  bool in_word = false;
  for (size_t i = 0; i < text.size();) {
    const char32_t c = NextCodePoint(text.view(), i);
    const bool was_in_word = std::exchange(in_word, IsLetter(c) || IsDigit(c) || c == '_');
    if (in_word && !was_in_word) ++words;
  }
  return words;
}

Value Format(const Value& value, const Arguments& arguments) {
  if (arguments.named.entries().empty()) {
    return FormatWithPercent(ToText(value), List(arguments.positional, List::kTuple));
  }
  if (!arguments.positional.empty()) Fail("'format' takes values by position or by name, not both");
  return FormatWithPercent(ToText(value), arguments.named);
}

// The version of transformers, which escapes no HTML and keeps the order of keys.
Value ToJson(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style{.ensure_ascii = p[0].IsTrue(), .sort_keys = p[3].IsTrue()};
  if (!p[1].is_none()) style.indent = Indentation(p[1]);
  const List separators =
      p[2].is_none() ? List({Text(style.indent ? "," : ", "), Text(": ")}) : Iterate(p[2]);
  if (separators.size() != 2) Fail("'tojson' needs two separators");
  style.item_separator = separators[0].AsText();
  style.key_separator = separators[1].AsText();
  return WriteJson(value, style);
}

template <typename Number, typename... Base>
std::optional<Number> ParseNumber(const Text& text, Base... base) {
  Budget::SpendOnScan(text.size());
  std::string digits(Strip(text, {}, Side::kBoth).view());
  if (digits.starts_with('_') || digits.ends_with('_')) return std::nullopt;
  std::erase(digits, '_');
  const char* end = digits.data() + digits.size();
  Number number{};
  const auto parsed =
      std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), end, number, base...);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(number) : std::nullopt;
}

std::optional<double> ToDouble(const Value& value) {
  value.RequireDefined();
  if (value.is_number()) return value.AsNumber();
  return value.text() ? ParseNumber<double>(*value.text()) : std::nullopt;
}

Value Float(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"default"});
  if (const std::optional<double> number = ToDouble(value)) return *number;
  return p.Has(0) ? p[0] : 0.0;
}

Value Int(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"default", "base"});
  if (value.is_integral()) return value.AsInteger();
  if (value.object_as<BigInteger>()) return value;
  if (const Text* text = value.text()) {
    const int64_t base = p.IntegerOr(1, 10);
    if (base < 2 || base > 36) FailUnsupported("'int' with base {} is not supported", base);
    const bool prefixed = text->view().starts_with(base == 16  ? "0x"
                                                   : base == 8 ? "0o"
                                                               : "0b") &&
                          (base == 16 || base == 8 || base == 2);
    const auto number = ParseNumber<int64_t>(text->From(prefixed ? 2 : 0), static_cast<int>(base));
    if (number) return *number;
  }
  const std::optional<double> number = ToDouble(value);
  if (number && std::isfinite(*number)) return Truncate(*number);
  return p.Has(0) ? p[0] : int64_t{0};
}

Value Abs(const Value& value, const Arguments& arguments) {
  arguments.RequireEmpty();
  return std::signbit(value.AsNumber()) ? Negate(value) : Add(value, int64_t{0});
}

Value Round(const Value& value, const Arguments& arguments) {
  const Parameters p(arguments, {"precision", "method"});
  const int64_t precision = p.IntegerOr(0, 0);
  const std::string_view method = p.Has(1) ? p[1].AsText().view() : "common";
  const double scale = std::pow(10.0, static_cast<double>(precision));
  if (method == "ceil") return std::ceil(value.AsNumber() * scale) / scale + 0.0;
  if (method == "floor") return std::floor(value.AsNumber() * scale) / scale + 0.0;
  if (method != "common") Fail("'round' has no method {}", Quoted(method));
  if (precision < 0) {
    const double unit = std::pow(10.0, -static_cast<double>(precision));
    const double rounded = std::nearbyint(value.AsNumber() / unit) * unit;
    return value.is_float() ? Value(rounded) : Value(Truncate(rounded));
  }
  if (value.is_integral()) return value.AsInteger();
  // Python rounds the exact decimal expansion, as printing does.
  return Float(FormatWithPercent(Text(fmt::format("%.{}f", precision)), value.AsNumber()), {});
}

constexpr Builtin kFilters[] = {
    {"abs", Abs},
    {"capitalize", ToCase<Case::kCapitalized>},
    {"center", Center},
    {"d", Default},
    {"default", Default},
    {"e", Escape},
    {"escape", Escape},
    {"float", Float},
    {"format", Format},
    {"indent", Indent},
    {"int", Int},
    {"lower", ToCase<Case::kLower>},
    {"replace", ReplaceFilter},
    {"round", Round},
    {"safe", Safe},
    {"string", String},
    {"title", ToCase<Case::kJinjaTitle>},
    {"tojson", ToJson},
    {"trim", Trim},
    {"truncate", TruncateFilter},
    {"upper", ToCase<Case::kUpper>},
    {"wordcount", WordCount},
};

}  // namespace

Function::Body FindFilter(std::string_view name) {
  const Function::Body filter = FindIn(kFilters, name);
  return filter ? filter : FindSequenceFilter(name);
}

Function::Body RequireFilter(std::string_view name) {
  const Function::Body filter = FindFilter(name);
  if (!filter) FailUnsupported("the filter {} is not supported", Quoted(name));
  return filter;
}

}  // namespace ropewalk::jinja
