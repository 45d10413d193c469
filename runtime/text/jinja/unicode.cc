#include "runtime/text/jinja/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "runtime/text/jinja/budget.h"
#include "runtime/text/jinja/error.h"

namespace ropewalk::jinja {
namespace {

bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

// Returns the length, which is negative if the bytes are not UTF-8.
ptrdiff_t Decode(std::string_view bytes, size_t position, int32_t& c) {
  return utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()) + position,
                          bytes.size() - position, &c);
}

bool InCategories(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(c);
  return category >= first && category <= last;
}

bool IsCased(char32_t c) { return InCategories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT); }

bool HasOnlyCase(std::string_view bytes, utf8proc_category_t wanted) {
  bool found = false;
  for (size_t i = 0; i < bytes.size();) {
    const char32_t c = NextCodePoint(bytes, i);
    if (!IsCased(c)) continue;
    if (utf8proc_category(c) != wanted) return false;
    found = true;
  }
  return found;
}

// A letter that folds to several, as ß does to ss, also has several in upper case.
std::string Raise(char32_t c, bool title) {
  if (utf8proc_category(c) == UTF8PROC_CATEGORY_LL) {
    std::array<int32_t, 4> folded{};
    const ptrdiff_t count =
        utf8proc_decompose_char(c, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
    if (count > 1) {
      std::string result;
      for (ptrdiff_t i = 0; i < count; ++i) {
        result += EncodeCodePoint(title && i > 0 ? folded[i] : utf8proc_toupper(folded[i]));
      }
      return result;
    }
  }
  return EncodeCodePoint(title ? utf8proc_totitle(c) : utf8proc_toupper(c));
}

std::string Lower(char32_t c, char32_t previous, std::string_view rest) {
  if (c == U'İ') return "i\u0307";
  size_t next = 0;
  if (c == U'Σ' && IsCased(previous) && (rest.empty() || !IsCased(NextCodePoint(rest, next)))) {
    return "ς";
  }
  return EncodeCodePoint(utf8proc_tolower(c));
}

}  // namespace

void RequireUtf8(std::string_view bytes, std::string_view what) {
  for (size_t i = 0; i < bytes.size();) {
    int32_t c = 0;
    const ptrdiff_t length = Decode(bytes, i, c);
    if (length < 0) Fail("{} is not valid UTF-8 at byte {}", what, i);
    i += length;
  }
}

std::string EncodeCodePoint(int64_t code_point) {
  if (code_point < 0 || code_point > 0x10FFFF || !utf8proc_codepoint_valid(code_point)) {
    Fail("{:#x} is not a Unicode character", code_point);
  }
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code_point, bytes.data())};
}

char32_t NextCodePoint(std::string_view bytes, size_t& position) {
  if (position % 2 == 0) Budget::Spend();  // every scan comes through here
  int32_t c = static_cast<uint8_t>(bytes[position]);
  const ptrdiff_t length = c < 0x80 ? 1 : Decode(bytes, position, c);
  if (length < 0) Fail("a string is not valid UTF-8");
  if (length > 1) Budget::Spend();
  position += length;
  return c;
}

char32_t PreviousCodePoint(std::string_view bytes, size_t& position) {
  --position;
  while (position > 0 && IsContinuation(bytes[position])) --position;
  size_t start = position;
  return NextCodePoint(bytes, start);
}

int64_t CountCodePoints(std::string_view bytes) {
  Budget::SpendOnScan(bytes.size());
  return std::count_if(bytes.begin(), bytes.end(), [](char b) { return !IsContinuation(b); });
}

size_t ByteOffset(std::string_view bytes, int64_t index) {
  size_t position = index < 0 ? bytes.size() : 0;
  for (; index < 0 && position > 0; ++index) PreviousCodePoint(bytes, position);
  for (; index > 0 && position < bytes.size(); --index) NextCodePoint(bytes, position);
  return position;
}

bool IsSpace(char32_t c) {
  if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= 0x1F);
  return c == 0x85 || InCategories(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool IsLineBreak(char32_t c) {
  return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
         c == 0x2029;
}

bool IsPrintable(char32_t c) {
  return c == ' ' || InCategories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool IsLetter(char32_t c) { return InCategories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }

bool IsDigit(char32_t c) { return utf8proc_category(c) == UTF8PROC_CATEGORY_ND; }

bool IsLower(std::string_view bytes) { return HasOnlyCase(bytes, UTF8PROC_CATEGORY_LL); }

bool IsUpper(std::string_view bytes) { return HasOnlyCase(bytes, UTF8PROC_CATEGORY_LU); }

Text ChangeCase(const Text& text, Case target) {
  const std::string_view bytes = text.view();
  Text result;
  char32_t previous = ' ';
  for (size_t end = 0; end < bytes.size();) {
    const size_t begin = end;
    const char32_t c = NextCodePoint(bytes, end);
    const bool title = (target == Case::kCapitalized && begin == 0) ||
                       (target == Case::kTitle && !IsCased(previous));
    const bool upper =
        target == Case::kUpper ||
        (target == Case::kJinjaTitle &&
         (IsSpace(previous) || std::u32string_view(U"-({[<").find(previous) != std::string::npos));
    result.Append(title || upper ? Raise(c, title) : Lower(c, previous, bytes.substr(end)),
                  text.IsMarked(begin));
    previous = c;
  }
  return result.AsMarkup(text.is_markup());
}

}  // namespace ropewalk::jinja
