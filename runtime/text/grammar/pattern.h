#pragma once

#include <string>
#include <string_view>

#include "runtime/text/grammar/dfa.h"

namespace ropewalk::grammar {

// Which part of a text an expression has to match.
enum class Match { kWhole, kStart, kAnywhere };

Dfa CompilePattern(std::string_view source, Match match, Budget& budget);

// An expression that matches just this text.
std::string EscapePattern(std::string_view text);

}  // namespace ropewalk::grammar
