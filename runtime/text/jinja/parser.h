#pragma once

#include <string_view>

#include "runtime/text/jinja/syntax.h"

namespace ropewalk::jinja {

// Throws Error.
Program Parse(std::string_view source);

}  // namespace ropewalk::jinja
