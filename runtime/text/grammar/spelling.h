// How characters and JSON's punctuation are written as bytes.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/text/grammar/grammar.h"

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

}  // namespace ropewalk::grammar
