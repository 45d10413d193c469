#include "base/text.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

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

constexpr size_t kMaxComparedBytes = 64;

std::string Folded(std::string_view text) {
  std::string folded(text.substr(0, kMaxComparedBytes));
  for (char& c : folded) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return folded;
}

size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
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

std::string Printable(std::string_view text) {
  std::string out;
  for (const unsigned char c : text) {
    // U+0080 to U+009F are controls too.
    const bool c1 = c >= 0x80 && c < 0xA0 && out.ends_with('\xC2');
    if (c1) out.pop_back();
    out += c < 0x20 || c == 0x7F || c1 ? fmt::format("\\x{:02x}", c) : std::string(1, c);
  }
  return out;
}

std::string_view NearestName(std::string_view typed, std::span<const std::string_view> names) {
  const std::string word = Folded(typed);
  const auto nearest = std::ranges::min_element(names, {}, [&](std::string_view name) {
    const std::string other = Folded(name);
    const size_t edits = EditDistance(word, other);
    return std::pair(other.find(word) == std::string::npos ? edits : std::min<size_t>(edits, 1),
                     edits);
  });
  return nearest == names.end() ? std::string_view() : *nearest;
}

}  // namespace ropewalk
