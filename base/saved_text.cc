#include "base/saved_text.h"

#include <absl/strings/str_replace.h>
#include <iconv.h>

#include <cstdint>

namespace ropewalk {
namespace {

StatusOr<std::string> FromUtf16(std::string& bytes) {
  const iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return Unimplemented("this system cannot read UTF-16; save the text as UTF-8");
  }
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  if (left > 0) {
    return InvalidArgument("the text is not UTF-16 at byte {}; save it as UTF-8",
                           bytes.size() - left);
  }
  // UTF-32 starts with the same mark, and reads as UTF-16 with zeros.
  if (text.find('\0') == std::string::npos) return text;
  return InvalidArgument("the text is not UTF-16; save it as UTF-8");
}

}  // namespace

StatusOr<std::string> DecodeSavedText(std::string text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    RW_ASSIGN_OR_RETURN(text, FromUtf16(text));
  }
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  size_t start = 0;
  while (text.compare(start, kMark.size(), kMark) == 0) start += kMark.size();
  text.erase(0, start);
  absl::StrReplaceAll({{"\r\n", "\n"}}, &text);
  absl::StrReplaceAll({{"\r", "\n"}}, &text);
  return text;
}

StatusOr<std::string> FromSavedText(std::string_view bytes) {
  RW_ASSIGN_OR_RETURN(const std::string decoded, DecodeSavedText(std::string(bytes)));
  std::string text;
  text.reserve(decoded.size());
  for (const char c : decoded) {
    if (c == '\n') text.erase(text.find_last_not_of(" \t") + 1);
    text += c;
  }
  return text;
}

}  // namespace ropewalk
