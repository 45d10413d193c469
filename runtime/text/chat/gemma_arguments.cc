#include "runtime/text/chat/arguments.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/text/grammar/pattern.h"

namespace ropewalk::chat {
namespace {

using grammar::Dfa;
using grammar::Expr;
using grammar::Json;

// Any other key is quoted.
constexpr std::string_view kBareKeyPattern = R"([^\s:,"<{}\[\]][^\n:,"<{}]*)";
// The template prints null as Python does.
constexpr std::string_view kGemmaNull = "None";

class GemmaNotation final : public grammar::Notation {
 public:
  explicit GemmaNotation(grammar::Speller& speller)
      : grammar::Notation(speller),
        text_(speller, kGemmaQuote),
        bare_keys_(
            grammar::CompilePattern(kBareKeyPattern, grammar::Match::kWhole, builder().budget())),
        quote_(builder().Text(kGemmaQuote)) {}

  Expr StringIn(const Dfa& language) override { return Quoted(text_.In(language)); }
  Expr StringOfLength(grammar::Count length) override { return Quoted(text_.OfLength(length)); }

  std::vector<std::string> Spellings(const Json& value) override {
    if (value.is_null()) return {"null", std::string(kGemmaNull)};
    if (!value.is_string()) return {value.dump()};
    const auto& text = value.get_ref<const std::string&>();
    if (!text_.Allows(text)) return {};
    return {fmt::format("{0}{1}{0}", kGemmaQuote, text)};
  }

  Expr Key(const std::string& name) override {
    const std::vector<std::string> texts =
        bare_keys_.Matches(name) ? std::vector{name} : Spellings(name);
    if (texts.empty()) return grammar::kNever;
    return builder().Sequence({builder().Text(texts[0]), speller().colon()});
  }

  Expr KeyIn(const Dfa& names) override {
    const Expr bare = speller().Text(grammar::Intersect(names, bare_keys_, builder().budget()));
    return builder().Sequence({builder().Choice({bare, StringIn(names)}), speller().colon()});
  }

 private:
  Expr Quoted(Expr text) { return builder().Sequence({quote_, text, quote_}); }

  RawText text_;
  Dfa bare_keys_;
  Expr quote_;
};

}  // namespace

std::unique_ptr<grammar::Notation> MakeGemmaNotation(grammar::Speller& speller) {
  return std::make_unique<GemmaNotation>(speller);
}

bool GemmaArguments::Read(char c, std::string& json) {
  if (skip_ > 0) {
    --skip_;
  } else if (place_ == Place::kString) {
    std::string text;
    if (string_.Read(c, text)) place_ = Place::kElsewhere;
    AppendEscaped(text, json);
    if (place_ != Place::kString) json += '"';
  } else if (place_ == Place::kBareKey && c == ':') {
    json += "\":";
    place_ = Place::kElsewhere;
  } else if (place_ == Place::kBareKey) {
    AppendEscaped({&c, 1}, json);
  } else if (!absl::ascii_isspace(c)) {
    ReadOutsideText(c, json);
  }
  return brackets_.empty();
}

void GemmaArguments::ReadOutsideText(char c, std::string& json) {
  if (c == kGemmaQuote.front()) {
    json += '"';
    skip_ = kGemmaQuote.size() - 1;
    place_ = Place::kString;
  } else if (place_ == Place::kBeforeKey && c != '}') {
    json += '"';
    AppendEscaped({&c, 1}, json);
    place_ = Place::kBareKey;
  } else if (c == kGemmaNull.front()) {
    json += "null";
    skip_ = kGemmaNull.size() - 1;
  } else {
    json += c;
    if (c == '{' || c == '[') brackets_ += c;
    if ((c == '}' || c == ']') && !brackets_.empty()) brackets_.pop_back();
    const bool key_follows = c == '{' || (c == ',' && brackets_.ends_with('{'));
    place_ = key_follows ? Place::kBeforeKey : Place::kElsewhere;
  }
}

}  // namespace ropewalk::chat
