#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/grammar/dfa.h"

namespace ropewalk::grammar {

// Regular expressions as JSON Schema has them, which is ECMAScript's syntax with Unicode on.

struct Pattern {
  enum class Kind { kSequence, kChoice, kCharacter, kRepeat, kStart, kEnd, kAhead, kNotAhead };
  Kind kind = Kind::kSequence;
  std::vector<Pattern> parts;  // one alone, for a repeat or a lookahead
  CharSet characters;
  Count count;
};

// Refuses by name what no finite automaton can do, such as a backreference.
Pattern ParsePattern(std::string_view source, Budget& budget);

// Which part of a text an expression has to match.
enum class Match { kWhole, kStart, kAnywhere };

Dfa CompilePattern(std::string_view source, Match match, Budget& budget);

// An expression that matches just this text.
std::string EscapePattern(std::string_view text);

}  // namespace ropewalk::grammar
