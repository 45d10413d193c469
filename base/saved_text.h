#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace ropewalk {

// A text file's contents, whichever editor saved it: as UTF-8 with no byte-order mark, and with \n
// for each \r\n or lone \r. UTF-16 is known by its mark. Other bytes are left as they are.
StatusOr<std::string> DecodeSavedText(std::string text);

// The same, with no spaces or tabs before a line end.
StatusOr<std::string> FromSavedText(std::string_view bytes);

}  // namespace ropewalk
