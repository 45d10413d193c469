#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ropewalk::grammar {

// An expression for the whole of a string with this `format` of JSON Schema. All that it matches is
// valid, but it may leave out rare spellings. Nothing means that the format is not known.
std::optional<std::string> FormatPattern(std::string_view format);

// Whether the format only describes a string, and any string will do.
bool IsDescriptiveFormat(std::string_view format);

}  // namespace ropewalk::grammar
