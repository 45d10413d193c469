// Strings that have no escapes, and last until a delimiter. A delimiter's first character must not
// be in its rest.
#pragma once

#include <string>
#include <string_view>

#include "runtime/text/grammar/spelling.h"

namespace ropewalk {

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

}  // namespace ropewalk
