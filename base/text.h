// Text that people saved, typed or will read.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/status.h"

namespace ropewalk {

// A text file's contents, whichever editor saved it: as UTF-8 with no byte-order mark, and with \n
// for each \r\n or lone \r. UTF-16 is known by its mark. Other bytes are left as they are.
StatusOr<std::string> DecodeSavedText(std::string text);

// The same, with no spaces or tabs before a line end.
StatusOr<std::string> FromSavedText(std::string_view bytes);

// Replaces control characters with \xNN, so that text from a file cannot drive a terminal.
std::string Printable(std::string_view text);

// The name that `typed` is the fewest edits from, ignoring case; one that holds all of `typed`
// counts as one edit away. Empty if there are no names.
std::string_view NearestName(std::string_view typed, std::span<const std::string_view> names);

}  // namespace ropewalk
