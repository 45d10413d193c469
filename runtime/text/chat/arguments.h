// The arguments of calls that models do not write as JSON.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/text/chat/dialect.h"
#include "runtime/text/grammar/json_schema.h"
#include "runtime/text/grammar/spelling.h"

namespace ropewalk::chat {

// Strings that have no escapes, and last until a delimiter. A delimiter's first character must not
// be in its rest.

// The grammars of such strings, without the delimiter.
class RawText {
 public:
  // Texts that match all of the pattern `excluded`, if there is one, are left out too.
  RawText(grammar::Speller& speller, std::string_view delimiter, std::string_view excluded = {});

  grammar::Expr In(const grammar::Dfa& language);
  grammar::Expr OfLength(grammar::Count length);
  bool Allows(std::string_view text) const { return allowed_.Matches(text); }

 private:
  grammar::Speller& speller_;
  grammar::Dfa allowed_;
  grammar::Expr any_ = grammar::kNever;
};

// Finds the end of such a string as it arrives.
class RawTextReader {
 public:
  explicit RawTextReader(std::string_view delimiter) : delimiter_(delimiter) {}

  // Appends what is now known to be text. True when the delimiter is complete.
  bool Read(char c, std::string& text);

 private:
  std::string_view delimiter_;
  size_t matched_ = 0;
};

// Appends part of a JSON string, which may end inside a character.
void AppendEscaped(std::string_view text, std::string& json);

// Gemma 4 writes arguments as JSON with bare keys, and with strings between two quote tags:
//   {city:<|"|>Bergen<|"|>,days:[1,2]}
std::unique_ptr<grammar::Notation> MakeGemmaNotation(grammar::Speller& speller);

// Turns one call's arguments into JSON as they arrive.
class GemmaArguments {
 public:
  // Appends to `json`. True when the arguments are complete.
  bool Read(char c, std::string& json);

 private:
  enum class Place { kBeforeKey, kBareKey, kString, kElsewhere };

  void ReadOutsideText(char c, std::string& json);

  Place place_ = Place::kElsewhere;
  RawTextReader string_{kGemmaQuote};
  std::string brackets_;  // those that are open
  size_t skip_ = 0;       // the rest of a word that is known by its first character
};

// Qwen's XML form gives each argument its own element. A string is written as it is, and any other
// value as JSON, so only the tool's schema tells 12 from "12":
//   <parameter=city>\nBergen\n</parameter>\n<parameter=days>\n[1, 2]\n</parameter>\n
inline constexpr std::string_view kXmlValueEnd = "\n</parameter>";

// Never writes a string that XmlArguments would read as another of its parameter's types.
class XmlNotation final : public grammar::Notation {
 public:
  explicit XmlNotation(grammar::Speller& speller);

  // Call it before each tool's schema is compiled. `types` must last until that is done.
  void SetTypes(const grammar::PropertyTypes& types) { types_ = &types; }

  grammar::Expr Key(const std::string& name) override;
  grammar::Expr KeyIn(const grammar::Dfa& names) override;
  grammar::Expr Separator() override { return value_end_; }
  grammar::Expr Object(grammar::Expr properties, bool may_be_empty) override;
  grammar::Notation& Inside(const std::string* key) override;

 private:
  const grammar::PropertyTypes* types_ = nullptr;
  grammar::Notation json_;
  std::map<unsigned, std::unique_ptr<grammar::Notation>> values_;  // by their types
  RawText keys_;
  grammar::Expr key_start_;
  grammar::Expr key_end_;
  grammar::Expr value_end_;
};

// Turns one call's arguments into JSON as they arrive. A value that may turn out to be no string is
// held back until its end.
class XmlArguments {
 public:
  // `types` must outlive it.
  explicit XmlArguments(const grammar::PropertyTypes& types) : types_(&types) {}

  // Appends to `json`. True at the tag that ends the function.
  bool Read(char c, std::string& json);

 private:
  enum class Place { kOutside, kValue, kString };

  void StartValue(std::string_view key, std::string& json);
  void ReadValue(char c, std::string& json);

  const grammar::PropertyTypes* types_;
  Place place_ = Place::kOutside;
  RawTextReader value_{kXmlValueEnd};
  unsigned value_types_ = 0;
  bool has_values_ = false;
  std::string held_;  // a line between values, or a value
};

}  // namespace ropewalk::chat
