#include "runtime/text/jinja/syntax.h"

#include <algorithm>
#include <charconv>

#include "runtime/text/jinja/error.h"
#include "runtime/text/jinja/operations.h"
#include "runtime/text/jinja/unicode.h"

namespace ropewalk::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kOperators[] = {"//", "**", "==", "!=", "<=", ">=", "+", "-", "*",
                                           "/",  "%",  "~",  "[",  "]",  "(",  ")", "{", "}",
                                           "<",  ">",  "=",  ".",  ":",  "|",  ","};

// Every line ends in \n, except the last.
std::string NormalizeNewlines(std::string_view source) {
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> Run() {
    AtLine(line_, [&] {
      while (position_ < source_.size()) LexDataAndTag();
    });
    Emit(Token::kEnd, "");
    return std::move(tokens_);
  }

 private:
  char At(size_t index) const { return index < source_.size() ? source_[index] : '\0'; }
  bool IsOneOf(size_t index, std::string_view set) const {
    return set.find(At(index)) != kNotFound;
  }
  bool Has(size_t index, std::string_view text) const {
    return source_.substr(index).starts_with(text);
  }

  void MoveTo(size_t position) {
    line_ += std::count(source_.begin() + position_, source_.begin() + position, '\n');
    position_ = position;
  }

  void Emit(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  void EmitUpTo(Token::Kind kind, size_t end) {
    Emit(kind, source_.substr(position_, end - position_));
    MoveTo(end);
  }

  // Where a tag's contents start, past its two-byte opener and any - or +.
  size_t Inside(size_t tag) const { return tag + (IsOneOf(tag + 2, "-+") ? 3 : 2); }

  // Emits the text before the tag at `tag`, less the whitespace that the tag removes.
  void EmitData(size_t tag) {
    std::string_view data = source_.substr(position_, tag - position_);
    if (At(tag + 2) == '-') {
      data = data.substr(0, TrailingSpace(data));
    } else if (At(tag + 2) != '+' && IsOneOf(tag + 1, "%#")) {
      const size_t last_line = data.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || position_ == 0 || At(position_ - 1) == '\n';
      if (starts_line && TrailingSpace(data) <= last_line) data = data.substr(0, last_line);
    }
    if (!data.empty()) Emit(Token::kData, data);
    MoveTo(tag);
  }

  // If `closer` is at `index`, returns the end of it and of the whitespace that it removes.
  size_t MatchCloser(size_t index, std::string_view closer) const {
    const bool trims = closer != "}}";
    if (At(index) == '-' && Has(index + 1, closer)) return SkipSpace(source_, index + 3);
    if (At(index) == '+' && trims && Has(index + 1, closer)) return index + 3;
    if (!Has(index, closer)) return kNotFound;
    return index + (trims && At(index + 2) == '\n' ? 3 : 2);
  }

  // If the tag at `tag` holds only `word`, returns where its closer starts.
  size_t MatchBareTag(size_t tag, std::string_view word) const {
    const size_t begin = SkipSpace(source_, Inside(tag));
    if (!Has(begin, word)) return kNotFound;
    const size_t closer = SkipSpace(source_, begin + word.size());
    return MatchCloser(closer, "%}") == kNotFound ? kNotFound : closer;
  }

  void LexDataAndTag() {
    size_t tag = source_.find('{', position_);
    while (tag != kNotFound && !IsOneOf(tag + 1, "{%#")) tag = source_.find('{', tag + 1);
    if (tag == kNotFound) return EmitUpTo(Token::kData, source_.size());
    EmitData(tag);
    if (At(tag + 1) == '#') return SkipComment();
    if (At(tag + 1) == '{') return LexTag(Token::kPrintBegin, Token::kPrintEnd, "}}");
    const size_t raw_closer = MatchBareTag(tag, "raw");
    if (raw_closer != kNotFound) return LexRaw(raw_closer);
    LexTag(Token::kTagBegin, Token::kTagEnd, "%}");
  }

  void SkipComment() {
    const size_t begin = Inside(position_);
    const size_t end = source_.find("#}", begin);
    if (end == kNotFound) Fail("a comment is not closed");
    MoveTo(MatchCloser(end > begin && IsOneOf(end - 1, "-+") ? end - 1 : end, "#}"));
  }

  void LexRaw(size_t closer) {
    MoveTo(At(closer) == '%' ? closer + 2 : MatchCloser(closer, "%}"));  // keeps a newline
    for (size_t tag = position_; (tag = source_.find("{%", tag)) != kNotFound; ++tag) {
      const size_t end_closer = MatchBareTag(tag, "endraw");
      if (end_closer == kNotFound) continue;
      EmitData(tag);
      return MoveTo(MatchCloser(end_closer, "%}"));
    }
    Fail("'raw' has no 'endraw'");
  }

  void LexTag(Token::Kind begin, Token::Kind end, std::string_view closer) {
    EmitUpTo(begin, Inside(position_));
    for (int open_braces = 0;;) {
      MoveTo(SkipSpace(source_, position_));
      if (position_ == source_.size()) Fail("expected '{}', found the template's end", closer);
      const size_t after = open_braces > 0 ? kNotFound : MatchCloser(position_, closer);
      if (after != kNotFound) {
        Emit(end, closer);
        return MoveTo(after);
      }
      if (At(position_) == '{') ++open_braces;
      if (At(position_) == '}') --open_braces;
      LexToken();
    }
  }

  void LexToken() {
    if (IsOneOf(position_, kDigits)) return LexNumber();
    if (IsOneOf(position_, "'\"")) return LexString();
    if (NameEnd() > position_) return EmitUpTo(Token::kName, NameEnd());
    for (const std::string_view symbol : kOperators) {
      if (Has(position_, symbol)) return EmitUpTo(Token::kOperator, position_ + symbol.size());
    }
    const std::string_view rest = source_.substr(position_);
    Fail("unexpected character {}", Quoted(rest.substr(0, ByteOffset(rest, 1))));
  }

  size_t NameEnd() const {
    size_t end = position_;
    for (size_t next = end; next < source_.size(); end = next) {
      const char32_t c = NextCodePoint(source_, next);
      if (!IsLetter(c) && !IsDigit(c) && c != '_') break;
    }
    return end;
  }

  size_t SkipDigits(size_t index) const {
    while (IsOneOf(index, kDigits) || (At(index) == '_' && IsOneOf(index + 1, kDigits))) ++index;
    return index;
  }

  void LexNumber() {
    if (At(position_) == '0' && IsOneOf(position_ + 1, "xXoObB")) {
      return EmitUpTo(Token::kInteger, NameEnd());
    }
    const size_t whole_end = SkipDigits(position_);
    size_t end = whole_end;
    if (At(position_ - 1) != '.') {  // x.0.1 is two subscripts
      if (At(end) == '.' && IsOneOf(end + 1, kDigits)) end = SkipDigits(end + 1);
      const size_t exponent = end + (IsOneOf(end + 1, "+-") ? 2 : 1);
      if (IsOneOf(end, "eE") && IsOneOf(exponent, kDigits)) end = SkipDigits(exponent);
    }
    EmitUpTo(end == whole_end ? Token::kInteger : Token::kFloat, end);
  }

  void LexString() {
    std::string text;
    size_t i = position_ + 1;
    while (At(i) != At(position_)) {
      if (i >= source_.size()) Fail("a string is not closed");
      if (At(i) == '\\') {
        text += DecodeEscape(++i);
      } else {
        text += source_[i++];
      }
    }
    Emit(Token::kString, text);
    MoveTo(i + 1);
  }

  // `index` is just after a backslash, and moves past the escape.
  std::string DecodeEscape(size_t& index) const {
    const char letter = At(index);
    if (letter == 'N') FailUnsupported("the escape \\N is not supported");
    if (const size_t i = std::string_view("\\'\"abfnrtv\n").find(letter); i != kNotFound) {
      ++index;
      return letter == '\n' ? "" : std::string(1, "\\'\"\a\b\f\n\r\t\v"[i]);
    }
    const bool octal = IsOneOf(index, "01234567");
    if (!octal && !IsOneOf(index, "xuU")) return "\\";
    const size_t width = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    if (!octal) ++index;
    const std::string_view digits = source_.substr(index, width);
    uint32_t code = 0;
    const size_t used =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr -
        digits.data();
    if (!octal && used < width) Fail("the escape \\{} needs {} hex digits", letter, width);
    index += used;
    return EncodeCodePoint(code);
  }

  std::string_view source_;
  size_t position_ = 0;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Lex(std::string_view source) { return Lexer(NormalizeNewlines(source)).Run(); }

}  // namespace ropewalk::jinja
