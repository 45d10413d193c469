// The regular languages of strings and numbers.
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

// Sets of numbers, as languages of plain decimals: no exponent, no leading zero and no "-0".

// Up to 19 digits before the point. With a fraction, up to 15 significant digits, so that two
// different numbers are still different when they are read as doubles.
Dfa Decimals(bool fractions, Budget& budget);

// These take it for granted that the text is a plain decimal, of any length.
Dfa AtLeast(std::string_view bound, bool exclusive, Budget& budget);
Dfa AtMost(std::string_view bound, bool exclusive, Budget& budget);
Dfa MultiplesOf(std::string_view step, Budget& budget);  // of a step above 0

}  // namespace ropewalk::grammar
