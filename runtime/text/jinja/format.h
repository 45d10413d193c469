#pragma once

#include "runtime/text/jinja/arguments.h"
#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

// Python's `format % values`.
Text FormatWithPercent(const Text& format, const Value& values);
// Python's `format.format(...)`.
Text FormatWithBraces(const Text& format, const Arguments& arguments);

}  // namespace ropewalk::jinja
