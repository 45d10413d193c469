// Unicode properties of text that is known to be valid UTF-8.
#pragma once

#include <utf8proc.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/utf8.h"

namespace ropewalk::text {

// Both give nothing for empty text.
inline std::string_view FirstCharacter(std::string_view text) {
  return text.empty() ? text : text.substr(0, Utf8Size(text[0]));
}
inline std::string_view LastCharacter(std::string_view text) {
  if (text.empty()) return text;
  size_t begin = text.size() - 1;
  while (begin > 0 && (text[begin] & 0xC0) == 0x80) --begin;
  return text.substr(begin);
}

// 0 for empty text.
inline int32_t CodePoint(std::string_view character) {
  if (character.empty()) return 0;
  if (character.size() == 1) return static_cast<unsigned char>(character[0]);
  int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(character.data()), character.size(), &code);
  return code;
}

inline void AppendCodePoint(int32_t code, std::string& text) {
  std::array<char, 4> bytes{};
  text.append(bytes.data(), utf8proc_encode_char(code, reinterpret_cast<uint8_t*>(bytes.data())));
}

// The first letter of the general category: L, M, N, P, S, Z or C.
inline char MajorCategory(int32_t code) { return utf8proc_category_string(code)[0]; }

inline bool IsSpace(int32_t code) {
  return (code >= '\t' && code <= '\r') || code == 0x85 || MajorCategory(code) == 'Z';
}

inline bool IsWordCharacter(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  const char major = MajorCategory(code);
  return major == 'L' || major == 'M' || category == UTF8PROC_CATEGORY_ND ||
         category == UTF8PROC_CATEGORY_NL || category == UTF8PROC_CATEGORY_PC || code == 0x200C ||
         code == 0x200D;
}

}  // namespace ropewalk::text
