#include "base/printable.h"

#include <fmt/core.h>

namespace ropewalk {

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

}  // namespace ropewalk
