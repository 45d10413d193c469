
#include <algorithm>
#include <optional>
#include <utility>

#include "base/utf8.h"
#include "runtime/text/grammar/pattern.h"

namespace ropewalk::grammar {
namespace {

using enum Pattern::Kind;

constexpr int kMaxGroupDepth = 64;
constexpr uint32_t kMaxRepeats = 100'000;

CharSet Only(char32_t character) { return {{character, character}}; }
Pattern Character(CharSet characters) { return {kCharacter, {}, std::move(characters)}; }

Pattern Around(Pattern::Kind kind, Pattern part, Count count = {}) {
  Pattern whole{.kind = kind, .count = count};
  whole.parts.push_back(std::move(part));
  return whole;
}

std::optional<CharSet> Shorthand(char32_t letter) {
  if (letter == 'd') return CharSet{{'0', '9'}};
  if (letter == 'w') return CharSet{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  if (letter != 's') return std::nullopt;
  return CharSet{{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                 {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                 {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

class Parser {
 public:
  Parser(std::string_view source, Budget& budget) : text_(CodePoints(source)), budget_(budget) {}

  Pattern Whole() {
    Pattern pattern = Choice(0);
    if (!AtEnd()) Fail("a ) has no (");
    return pattern;
  }

 private:
  [[noreturn]] void Fail(std::string_view cause) const { Refuse("{} at character {}", cause, at_); }
  [[noreturn]] void Unsupported(std::string_view feature) const {
    Fail(fmt::format("{} is not supported,", feature));
  }

  bool AtEnd() const { return at_ == text_.size(); }
  bool Sees(std::u32string_view text) const { return text_.compare(at_, text.size(), text) == 0; }
  bool Take(std::u32string_view text) {
    if (!Sees(text)) return false;
    at_ += text.size();
    return true;
  }
  char32_t Next() {
    if (AtEnd()) Fail("the expression ends too soon");
    return text_[at_++];
  }

  Pattern Choice(int depth) {
    if (depth > kMaxGroupDepth) Refuse("groups are nested more than {} deep", kMaxGroupDepth);
    Pattern choice{kChoice};
    do {
      Pattern& sequence = choice.parts.emplace_back();
      while (!AtEnd() && !Sees(U"|") && !Sees(U")")) sequence.parts.push_back(Repeated(depth));
    } while (Take(U"|"));
    return choice.parts.size() == 1 ? std::move(choice.parts[0]) : std::move(choice);
  }

  Pattern Repeated(int depth) {
    if (Quantifier()) Fail("there is nothing to repeat");
    Pattern atom = Atom(depth);
    budget_.Spend(16 + atom.characters.ranges().size());
    const std::optional<Count> count = Quantifier();
    if (!count) return atom;
    if (Sees(U"+")) Unsupported("a possessive quantifier");
    Take(U"?");  // laziness does not change what matches
    return Around(kRepeat, std::move(atom), *count);
  }

  std::optional<uint32_t> Number() {
    std::optional<uint32_t> number;
    while (!AtEnd() && text_[at_] >= '0' && text_[at_] <= '9') {
      number = number.value_or(0) * 10 + (Next() - '0');
      if (*number > kMaxRepeats) Fail(fmt::format("a count is over {}", kMaxRepeats));
    }
    return number;
  }

  std::optional<Count> Quantifier() {
    if (Take(U"*")) return Count{0, kUnbounded};
    if (Take(U"+")) return Count{1, kUnbounded};
    if (Take(U"?")) return Count{0, 1};
    const size_t start = at_;
    if (!Take(U"{")) return std::nullopt;
    const std::optional<uint32_t> least = Number();
    const std::optional<uint32_t> most = Take(U",") ? Number() : least;
    if ((!least && !most) || !Take(U"}")) {
      at_ = start;  // an ordinary brace
      return std::nullopt;
    }
    const Count count{least.value_or(0), most.value_or(kUnbounded)};
    if (count.least > count.most) Fail("the counts are out of order");
    return count;
  }

  Pattern Atom(int depth) {
    if (Take(U"^") || Take(U"\\A")) return {kStart};
    if (Take(U"$") || Take(U"\\z") || Take(U"\\Z")) return {kEnd};
    if (Sees(U"\\b") || Sees(U"\\B")) Unsupported("a word boundary (\\b)");
    if (Take(U"(")) return Group(depth);
    if (Take(U"[")) return Character(Class());
    if (Take(U".")) {
      return Character(CharSet{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}.Complement());
    }
    return Character(Member());
  }

  Pattern Group(int depth) {
    Pattern::Kind kind = kSequence;
    if (Sees(U"?<=") || Sees(U"?<!")) Unsupported("a lookbehind");
    if (Sees(U"?P=")) Unsupported("a backreference");
    if (Take(U"?=")) {
      kind = kAhead;
    } else if (Take(U"?!")) {
      kind = kNotAhead;
    } else if (Take(U"?<") || Take(U"?P<")) {
      while (Next() != '>') continue;
    } else if (!Take(U"?:") && Sees(U"?")) {
      Unsupported("a group with flags, such as (?i),");
    }
    Pattern inside = Choice(depth + 1);
    if (!Take(U")")) Fail("a ( has no )");
    return Around(kind, std::move(inside));
  }

  CharSet Class() {
    const bool negated = Take(U"^");
    std::vector<CharRange> ranges;
    while (!Take(U"]")) {
      if (AtEnd()) Fail("a [ has no ]");
      if (Sees(U"[:")) Unsupported("a POSIX class");
      CharSet member = Member();
      if (IsSingle(member) && !Sees(U"-]") && Take(U"-")) {
        const char32_t first = member.ranges()[0].first;
        const CharSet end = Member();
        if (!IsSingle(end) || end.ranges()[0].first < first) Fail("a range is out of order");
        member = {{first, end.ranges()[0].first}};
      }
      budget_.Spend(4 * member.ranges().size());
      ranges.insert(ranges.end(), member.ranges().begin(), member.ranges().end());
    }
    const CharSet members(std::move(ranges));
    return negated ? members.Complement() : members;
  }

  static bool IsSingle(const CharSet& set) {
    return set.ranges().size() == 1 && set.ranges()[0].first == set.ranges()[0].last;
  }

  // A character, or an escape for one or for a class.
  CharSet Member() {
    if (!Take(U"\\")) return Only(Next());
    const char32_t letter = Next();
    const bool upper = letter >= 'A' && letter <= 'Z';
    const char32_t lower = upper ? letter - 'A' + 'a' : letter;
    if (const std::optional<CharSet> set = lower == 'p' ? Category() : Shorthand(lower)) {
      return upper ? set->Complement() : *set;
    }
    if (const size_t i = std::u32string_view(U"0btnvfr").find(letter); i != std::string::npos) {
      return Only(U"\0\b\t\n\v\f\r"[i]);
    }
    if (letter == 'x' || letter == 'u') return Only(Escaped(letter == 'x' ? 2 : 4));
    if (letter == 'k' || (letter >= '1' && letter <= '9')) Unsupported("a backreference");
    if (lower >= 'a' && lower <= 'z') {
      Unsupported(fmt::format("the escape \\{}", static_cast<char>(letter)));
    }
    return Only(letter);
  }

  CharSet Category() {
    std::string name;
    const bool braced = Take(U"{");
    do {
      name += static_cast<char>(std::min<char32_t>(Next(), '~'));
    } while (braced && !Take(U"}"));
    std::optional<CharSet> set = CharSet::Category(name);
    if (!set) Unsupported(fmt::format("\\p{{{:.40}}}, which is not a general category,", name));
    budget_.Spend(8 * set->ranges().size());
    return *std::move(set);
  }

  char32_t Escaped(int digits) {
    const char32_t code = Hexadecimal(digits);
    if (code < 0xD800 || code > 0xDBFF || !Take(U"\\u")) return code;
    const char32_t low = Hexadecimal(4);
    if (low < 0xDC00 || low > 0xDFFF) Fail("a surrogate has no partner");
    return 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
  }

  char32_t Hexadecimal(int digits) {
    const bool braced = Take(U"{");
    char32_t code = 0;
    do {
      const size_t digit = std::u32string_view(U"0123456789abcdefABCDEF").find(Next());
      if (digit == std::string::npos) Fail("a hexadecimal digit is missing");
      code = code * 16 + (digit < 16 ? digit : digit - 6);
      if (code > kLastCharacter) Fail("a code point is over 10FFFF");
    } while (braced ? !Take(U"}") : --digits > 0);
    return code;
  }

  std::u32string text_;
  size_t at_ = 0;
  Budget& budget_;
};

}  // namespace

Pattern ParsePattern(std::string_view source, Budget& budget) {
  budget.Spend(4 * source.size());
  if (const Status text = ValidateUtf8(source, "it"); !text.ok()) Refuse("{}", Message(text));
  return Parser(source, budget).Whole();
}

}  // namespace ropewalk::grammar
