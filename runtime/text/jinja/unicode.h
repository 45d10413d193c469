// Code points, as Python's str sees them. Text is checked to be UTF-8 where it enters.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/text/jinja/text.h"

namespace ropewalk::jinja {

void RequireUtf8(std::string_view bytes, std::string_view what);
std::string EncodeCodePoint(int64_t code_point);

// Decodes the code point at `position`, and moves past it.
char32_t NextCodePoint(std::string_view bytes, size_t& position);
// Decodes the code point before `position`, and moves to its start.
char32_t PreviousCodePoint(std::string_view bytes, size_t& position);

int64_t CountCodePoints(std::string_view bytes);
// Where code point `index` starts, counting from the end if negative. Clamped, as in a slice.
size_t ByteOffset(std::string_view bytes, int64_t index);

bool IsSpace(char32_t c);
bool IsLineBreak(char32_t c);
bool IsPrintable(char32_t c);
bool IsLetter(char32_t c);
bool IsDigit(char32_t c);

// Whether there is a letter of that case, and none of another.
bool IsLower(std::string_view bytes);
bool IsUpper(std::string_view bytes);

enum class Case {
  kLower,
  kUpper,
  kCapitalized,
  kTitle,       // str.title(): a word starts after anything without case
  kJinjaTitle,  // the filter: a word starts after a space, a hyphen or an opening bracket
};
Text ChangeCase(const Text& text, Case target);

// Replaces each code point for which `replacement` returns something. The marks carry over.
template <typename Replacement>
Text Substitute(const Text& text, const Replacement& replacement) {
  const std::string_view bytes = text.view();
  Text result;
  size_t copied = 0;
  for (size_t end = 0; end < bytes.size();) {
    const size_t begin = end;
    const char32_t c = NextCodePoint(bytes, end);
    const std::string replaced = replacement(c);
    if (replaced.empty()) continue;
    result.Append(text.Slice(copied, begin)).Append(replaced, text.IsMarked(begin));
    copied = end;
  }
  return result.Append(text.From(copied));
}

}  // namespace ropewalk::jinja
