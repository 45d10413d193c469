#include "runtime/text/chat/arguments.h"

#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

namespace ropewalk::chat {
namespace {

using grammar::Dfa;
using grammar::Expr;
using grammar::Json;

constexpr std::string_view kXmlKeyStart = "<parameter=";
constexpr std::string_view kXmlKeyEnd = ">\n";

// How a value of a type other than string looks.
struct TypedForm {
  unsigned type;
  std::string_view first_characters;
  std::string_view pattern;
};

constexpr TypedForm kTypedForms[] = {
    {grammar::kNull, "nN", "null|None"},
    {grammar::kBoolean, "tfTF", "true|false|True|False"},
    {grammar::kInteger, "-0123456789", R"(-?(0|[1-9]\d*))"},
    {grammar::kFraction, "-0123456789", R"(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)"},
    {grammar::kArray, "[", R"(\[[^]*\])"},
    {grammar::kObject, "{", R"(\{[^]*\})"}};

// The templates print these as Python does, and the models write them either way.
struct PythonWord {
  std::string_view python;
  std::string_view json;
};

constexpr PythonWord kPythonWords[] = {{"None", "null"}, {"True", "true"}, {"False", "false"}};

std::string TypedPattern(unsigned types) {
  std::vector<std::string_view> patterns;
  for (const TypedForm& form : kTypedForms) {
    if ((types & form.type) != 0) patterns.push_back(form.pattern);
  }
  return fmt::format("{}", fmt::join(patterns, "|"));
}

bool MayBeTyped(char first, unsigned types) {
  for (const TypedForm& form : kTypedForms) {
    const bool fits = form.first_characters.find(first) != std::string_view::npos;
    if (fits && (types & form.type) != 0) return true;
  }
  return false;
}

// The JSON of a value that MayBeTyped. Nothing if it is a string after all.
std::optional<std::string_view> TypedValue(std::string_view text, unsigned types) {
  for (const auto& [python, json] : kPythonWords) {
    if (text == python) return json;
  }
  // The library stops at a NUL, and passes over blanks.
  if (text.empty() || text.find('\0') != std::string_view::npos ||
      absl::ascii_isspace(text.back()) || !Json::accept(text)) {
    return std::nullopt;
  }
  const bool fraction = MayBeTyped(text.front(), grammar::kFraction) &&
                        text.find_first_of(".eE") != std::string::npos;
  if (fraction && (types & grammar::kFraction) == 0) return std::nullopt;
  return text;
}

// A parameter's value. What is nested in it is plain JSON.
class XmlValueNotation final : public grammar::Notation {
 public:
  XmlValueNotation(grammar::Notation& json, unsigned types)
      : grammar::Notation(json.speller()),
        json_(json),
        text_(speller(), kXmlValueEnd, TypedPattern(types)) {}

  Expr StringIn(const Dfa& language) override { return text_.In(language); }
  Expr StringOfLength(grammar::Count length) override { return text_.OfLength(length); }
  grammar::Notation& Inside(const std::string* /*key*/) override { return json_; }

  std::vector<std::string> Spellings(const Json& value) override {
    if (value.is_string()) {
      const auto& text = value.get_ref<const std::string&>();
      if (!text_.Allows(text)) return {};
      return {text};
    }
    std::vector<std::string> texts = {value.dump()};
    for (const auto& [python, json] : kPythonWords) {
      if (texts.front() == json) texts.emplace_back(python);
    }
    return texts;
  }

 private:
  grammar::Notation& json_;
  RawText text_;
};

}  // namespace

XmlNotation::XmlNotation(grammar::Speller& speller)
    : grammar::Notation(speller),
      json_(speller),
      keys_(speller, "\n"),
      key_start_(builder().Text(kXmlKeyStart)),
      key_end_(builder().Text(kXmlKeyEnd)),
      value_end_(builder().Text(fmt::format("{}\n", kXmlValueEnd))) {}

Expr XmlNotation::Key(const std::string& name) {
  if (!keys_.Allows(name)) return grammar::kNever;
  return builder().Sequence({key_start_, builder().Text(name), key_end_});
}

Expr XmlNotation::KeyIn(const Dfa& names) {
  // A key that another branch of the schema declares would be read with that branch's types.
  std::vector<std::string> declared;
  declared.reserve(types_->declared.size());
  for (const auto& entry : types_->declared) declared.push_back(entry.first);
  grammar::Budget& budget = builder().budget();
  const Expr name = keys_.In(grammar::Subtract(names, grammar::OneOf(declared, budget), budget));
  return builder().Sequence({key_start_, name, key_end_});
}

Expr XmlNotation::Object(Expr properties, bool may_be_empty) {
  const Expr written = builder().Sequence({properties, value_end_});
  return may_be_empty ? builder().Optional(written) : written;
}

grammar::Notation& XmlNotation::Inside(const std::string* key) {
  const unsigned types = key != nullptr ? types_->Of(*key) : types_->others;
  std::unique_ptr<grammar::Notation>& notation = values_[types];
  if (notation == nullptr) notation = std::make_unique<XmlValueNotation>(json_, types);
  return *notation;
}

bool XmlArguments::Read(char c, std::string& json) {
  if (place_ != Place::kOutside) {
    ReadValue(c, json);
    return false;
  }
  held_ += c;
  if (held_ == kXmlFunctionEnd) {
    json += has_values_ ? "}" : "{}";
    return true;
  }
  if (c != '\n') return false;
  const std::string line = std::exchange(held_, "");
  if (line.starts_with(kXmlKeyStart) && line.ends_with(kXmlKeyEnd)) {
    const size_t size = line.size() - kXmlKeyStart.size() - kXmlKeyEnd.size();
    StartValue(std::string_view(line).substr(kXmlKeyStart.size(), size), json);
  }
  return false;
}

void XmlArguments::StartValue(std::string_view key, std::string& json) {
  json += std::exchange(has_values_, true) ? ",\"" : "{\"";
  AppendEscaped(key, json);
  json += "\":";
  value_types_ = types_->Of(key);
  place_ = Place::kValue;
}

void XmlArguments::ReadValue(char c, std::string& json) {
  const bool ended = value_.Read(c, held_);
  if (place_ == Place::kValue) {
    const bool may_be_typed = held_.empty() || MayBeTyped(held_.front(), value_types_);
    if (may_be_typed && !ended) return;
    if (const auto typed = may_be_typed ? TypedValue(held_, value_types_) : std::nullopt) {
      json += *typed;
      held_.clear();
      place_ = Place::kOutside;
      return;
    }
    json += '"';
  }
  AppendEscaped(std::exchange(held_, ""), json);
  if (ended) json += '"';
  place_ = ended ? Place::kOutside : Place::kString;
}

}  // namespace ropewalk::chat
