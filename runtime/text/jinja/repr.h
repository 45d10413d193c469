#pragma once

#include <string>
#include <string_view>

#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/value.h"

namespace ropewalk::jinja {

// Python's str() and repr().
Text ToText(const Value& value);
Text Repr(const Value& value);

// A name for an error message: quoted, escaped and cut short.
std::string Quoted(std::string_view name);

// Python's `format % values`.
Text FormatWithPercent(const Text& format, const Value& values);
// Python's `format.format(...)`.
Text FormatWithBraces(const Text& format, const Arguments& arguments);

}  // namespace ropewalk::jinja
