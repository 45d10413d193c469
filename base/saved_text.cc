#include "base/saved_text.h"

#include <cstdint>

namespace ropewalk {
namespace {

void AppendUtf8(uint32_t code, std::string& text) {
  constexpr uint32_t kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[more] | code >> (6 * more));
  while (more-- > 0) text += static_cast<char>(0x80 | (code >> (6 * more) & 0x3F));
}

// `bytes` starts with the mark, which is kept.
StatusOr<std::string> FromUtf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return InvalidArgument("the UTF-16 text ends in mid-character");
  const size_t low = bytes.front() == '\xFF' ? 0 : 1;
  const auto unit = [&](size_t at) -> uint32_t {
    if (at >= bytes.size()) return 0;
    return static_cast<uint8_t>(bytes[at + low]) | static_cast<uint8_t>(bytes[at + 1 - low]) << 8;
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    } else if (code == 0 || (code & 0xF800) == 0xD800) {
      return InvalidArgument("the text is not UTF-16 at byte {}; save it as UTF-8", at);
    }
    AppendUtf8(code, text);
  }
  return text;
}

}  // namespace

StatusOr<std::string> DecodeSavedText(std::string_view bytes) {
  std::string converted;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    RW_ASSIGN_OR_RETURN(converted, FromUtf16(bytes));
    bytes = converted;
  }
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  while (bytes.starts_with(kMark)) bytes.remove_prefix(kMark.size());
  std::string text;
  text.reserve(bytes.size());
  char previous = 0;
  for (const char c : bytes) {
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  return text;
}

StatusOr<std::string> FromSavedText(std::string_view bytes) {
  RW_ASSIGN_OR_RETURN(const std::string decoded, DecodeSavedText(bytes));
  std::string text;
  text.reserve(decoded.size());
  for (const char c : decoded) {
    if (c == '\n') text.erase(text.find_last_not_of(" \t") + 1);
    text += c;
  }
  return text;
}

}  // namespace ropewalk
