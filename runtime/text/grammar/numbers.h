// Sets of numbers, as languages of plain decimals: no exponent, no leading zero and no "-0".
#pragma once

#include <string_view>

#include "runtime/text/grammar/dfa.h"

namespace ropewalk::grammar {

// Up to 19 digits before the point. With a fraction, up to 15 significant digits, so that two
// different numbers are still different when they are read as doubles.
Dfa Decimals(bool fractions, Budget& budget);

// These take it for granted that the text is a plain decimal, of any length.
Dfa AtLeast(std::string_view bound, bool exclusive, Budget& budget);
Dfa AtMost(std::string_view bound, bool exclusive, Budget& budget);
Dfa MultiplesOf(std::string_view step, Budget& budget);  // of a step above 0

}  // namespace ropewalk::grammar
