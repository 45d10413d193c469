#pragma once

#include <string>
#include <string_view>

namespace ropewalk {

// Replaces control characters with \xNN, so that text from a file cannot drive a terminal.
std::string Printable(std::string_view text);

}  // namespace ropewalk
