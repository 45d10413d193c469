#include "runtime/text/grammar/pattern.h"

#include <algorithm>
#include <string>
#include <utility>

namespace ropewalk::grammar {
namespace {

constexpr int kMaxWholeDigits = 19;
constexpr int kMaxSignificantDigits = 15;
constexpr int kMaxLeadingZeros = 20;
constexpr int kMaxStep = 100'000;

struct Decimal {
  explicit Decimal(std::string_view text) : negative(text.starts_with('-')) {
    text.remove_prefix(negative ? 1 : 0);
    whole = text.substr(0, text.find('.'));
    if (whole.size() < text.size()) fraction = text.substr(whole.size() + 1);
    while (fraction.ends_with('0')) fraction.remove_suffix(1);
    if (whole == "0" && fraction.empty()) negative = false;
  }

  bool negative;
  std::string_view whole;
  std::string_view fraction;
};

// How far a number has been read. Each language has its own use for `digits` and `memory`.
struct Reading {
  bool negative = false;
  bool in_fraction = false;
  int digits = 0;
  int memory = 0;
  auto operator<=>(const Reading&) const = default;
};

// `step` moves a reading past a character, and returns false to refuse it.
template <typename Step, typename Accepts>
Dfa Read(Budget& budget, const Step& step, const Accepts& accepts) {
  return Explore(Reading(), budget, [&](const Reading& reading, const auto& add) {
    for (const char32_t character : std::u32string_view(U"-.0123456789")) {
      Reading next = reading;
      if (character == '.' && reading.in_fraction) continue;
      if (step(next, static_cast<char>(character))) add({character, character}, next);
    }
    return accepts(reading);
  });
}

int Order(int a, int b) { return a < b ? -1 : a > b ? 1 : 0; }

// Those on the `side` (1 or -1) of the bound. `memory` is how the digits so far compare with its.
Dfa Beyond(const Decimal& bound, int side, bool exclusive, Budget& budget) {
  const int whole = static_cast<int>(bound.whole.size());
  const int fraction = static_cast<int>(bound.fraction.size());
  const auto end_whole = [whole](Reading& at) {
    if (at.digits != whole) at.memory = Order(at.digits, whole);
    at.digits = 0;
    at.in_fraction = true;
  };
  const auto step = [&](Reading& at, char character) {
    if (character == '-') {
      at.negative = true;
    } else if (character == '.') {
      end_whole(at);
    } else {
      const std::string_view part = at.in_fraction ? bound.fraction : bound.whole;
      const char theirs = at.digits < std::ssize(part) ? part[at.digits] : '0';
      if (at.memory == 0) at.memory = Order(character, theirs);
      at.digits = std::min(at.digits + 1, at.in_fraction ? fraction : whole + 1);
    }
    return true;
  };
  return Read(budget, step, [&](Reading at) {
    if (!at.in_fraction) end_whole(at);
    const int size = at.memory == 0 && at.digits < fraction ? -1 : at.memory;
    const int order = (at.negative == bound.negative ? size : 1) * (at.negative ? -1 : 1);
    return order == side || (order == 0 && !exclusive);
  });
}

}  // namespace

// `digits` counts the significant ones, and `memory` the zeros before them. It is -1 where the
// point still waits for its first digit.
Dfa Decimals(bool fractions, Budget& budget) {
  const auto step = [fractions](Reading& at, char character) {
    const bool begun = at.digits > 0 || at.memory > 0;
    if (character == '-') return !begun && !at.in_fraction && !std::exchange(at.negative, true);
    if (character == '.') {
      at.in_fraction = true;
      at.memory = -1;
      return fractions && begun;
    }
    if (!at.in_fraction && at.memory > 0) return false;  // after a leading zero
    if (character == '0' && at.digits == 0) {
      at.memory = std::max(at.memory, 0) + 1;
      return at.memory <= kMaxLeadingZeros;
    }
    at.negative = false;  // the sign mattered only while the number could be zero
    at.memory = 0;
    return ++at.digits <= (at.in_fraction ? kMaxSignificantDigits : kMaxWholeDigits);
  };
  return Read(budget, step, [](const Reading& at) {
    return at.digits > 0 ? at.memory == 0 : at.memory > 0 && !at.negative;
  });
}

Dfa AtLeast(std::string_view bound, bool exclusive, Budget& budget) {
  return Beyond(Decimal(bound), 1, exclusive, budget);
}

Dfa AtMost(std::string_view bound, bool exclusive, Budget& budget) {
  return Beyond(Decimal(bound), -1, exclusive, budget);
}

// Both are scaled to integers. `memory` is the remainder, and `digits` counts the fraction's.
Dfa MultiplesOf(std::string_view step, Budget& budget) {
  const Decimal decimal(step);
  const int places = static_cast<int>(decimal.fraction.size());
  int modulus = 0;
  const std::string digits = std::string(decimal.whole).append(decimal.fraction);
  for (const char digit : digits) {
    modulus = modulus * 10 + (digit - '0');
    if (modulus > kMaxStep) throw TooComplex();
  }
  const auto read = [&](Reading& at, char character) {
    if (character == '.') at.in_fraction = true;
    if (character == '.' || character == '-') return true;
    if (at.in_fraction && at.digits == places) return character == '0';
    if (at.in_fraction) ++at.digits;
    at.memory = (at.memory * 10 + (character - '0')) % modulus;
    return true;
  };
  return Read(budget, read, [&](Reading at) {
    for (; at.digits < places; ++at.digits) at.memory = at.memory * 10 % modulus;
    return at.memory == 0;
  });
}

}  // namespace ropewalk::grammar
