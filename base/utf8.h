#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/status.h"

namespace ropewalk {

// The error says where `what` stops being UTF-8.
Status ValidateUtf8(std::string_view text, std::string_view what);

// Puts U+FFFD for each broken sequence, as Python's errors="replace" does.
std::string RepairUtf8(std::string_view bytes);

// The size of the character that starts with `lead`, in text known to be valid.
inline size_t Utf8Size(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  return byte < 0xC0 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

// RepairUtf8 for bytes that arrive in pieces.
class Utf8Stream {
 public:
  // Holds back only the start of a character that later bytes could complete.
  std::string Push(std::string_view bytes);
  std::string Finish();

 private:
  std::string pending_;
};

// The start of `text` as valid UTF-8, for quoting what a client sent.
inline std::string Excerpt(std::string_view text, size_t max_bytes = 80) {
  if (text.size() <= max_bytes) return RepairUtf8(text);
  return Utf8Stream().Push(text.substr(0, max_bytes)) + "...";
}

}  // namespace ropewalk
