#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace ropewalk::grammar {

inline constexpr size_t kMaxFormatChoices = 65'536;

// What an answer's text must be.
struct OutputFormat {
  enum class Kind { kText, kJsonObject, kJsonSchema, kRegex, kChoice };
  Kind kind = Kind::kText;
  std::string source;                // the schema's JSON text, or the regular expression
  std::vector<std::string> choices;  // for kChoice
  bool strict = true;  // otherwise, what a schema has that cannot be enforced is passed over
};

}  // namespace ropewalk::grammar
