#pragma once

#include <string>
#include <string_view>

namespace ropewalk::grammar {

// A `format` of JSON Schema, between two regular expressions.
struct StringFormat {
  std::string written;   // all that it matches whole is valid, but it may leave out rare spellings
  std::string possible;  // it finds a match in all that is valid
};

// Null for any other name, which by the standard is only a note.
const StringFormat* FindFormat(std::string_view name);

}  // namespace ropewalk::grammar
