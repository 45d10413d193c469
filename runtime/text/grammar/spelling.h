// How characters and JSON's punctuation are written as bytes.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/text/grammar/grammar.h"
#include "runtime/text/grammar/json.h"

namespace ropewalk::grammar {

struct ByteSpan {
  uint8_t first = 0;
  uint8_t last = 0;
};

// The characters' UTF-8, as sequences that allow a range at each byte. Surrogates are left out.
std::vector<std::vector<ByteSpan>> Utf8Sequences(const CharSet& characters);

// What a JSON string may hold without an escape.
CharSet UnescapedCharacters();
// Any other, as a JSON string holds it.
std::string JsonEscape(char character);

// One for each builder, which must outlive it.
class Speller {
 public:
  // The most spaces and tabs after a line break.
  static constexpr uint32_t kMaxIndent = 32;

  explicit Speller(GrammarBuilder& builder);

  Expr Text(const Dfa& language) { return Spell(language, /*in_json=*/false); }
  // Those of its texts that have this many characters, at a cost that does not grow with the count.
  // So that there is no dead end, the language must hold the empty text, and each start of a text
  // must be one with some single character after it.
  Expr Text(const Dfa& language, Count length);

  // A JSON string whose value is in the language. It escapes only what it must.
  Expr JsonString(const Dfa& language);
  // Any JSON string with this many characters.
  Expr JsonString(Count length);

  // Nothing, one space, or one line break and an indent. Models that could go on would.
  Expr space() const { return space_; }
  Expr comma() const { return comma_; }
  Expr colon() const { return colon_; }
  // `inside` between the brackets, or nothing if it `may_be_empty`.
  Expr Bracketed(std::string_view brackets, Expr inside, bool may_be_empty);

  GrammarBuilder& builder() { return builder_; }

 private:
  Expr Spell(const Dfa& language, bool in_json, Count length = {});
  Expr Character(const CharSet& characters, bool in_json);
  Expr AnyEscape();

  GrammarBuilder& builder_;
  std::map<std::pair<CharSet, bool>, Expr> characters_;
  Expr quote_;
  Expr space_;
  Expr comma_;
  Expr colon_;
  Expr json_character_;
};

// How the values under a schema are written. This one is JSON; some models write a tool's arguments
// in another. Numbers and arrays are the same in all. The speller must outlive it.
class Notation {
 public:
  explicit Notation(Speller& speller) : speller_(speller) {}
  virtual ~Notation() = default;

  virtual Expr StringIn(const Dfa& language) { return speller_.JsonString(language); }
  virtual Expr StringOfLength(Count length) { return speller_.JsonString(length); }
  // The ways to write a value that is no array or object, of which there may be none.
  virtual std::vector<std::string> Spellings(const Json& value);

  // A property, up to its value.
  virtual Expr Key(const std::string& name);
  virtual Expr KeyIn(const Dfa& names);
  // Between one property's value and the next property.
  virtual Expr Separator() { return speller_.comma(); }
  virtual Expr Object(Expr properties, bool may_be_empty);

  // The notation of a declared property's value, or with null that of any other property or item.
  virtual Notation& Inside(const std::string* /*key*/) { return *this; }

  Speller& speller() { return speller_; }
  GrammarBuilder& builder() { return speller_.builder(); }

 private:
  Speller& speller_;
  std::map<std::string, Expr> keys_;  // every case of an object asks for them again
};

}  // namespace ropewalk::grammar
