#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ropewalk::jinja {

struct Token {
  enum Kind {
    kData,        // text outside the tags
    kPrintBegin,  // {{
    kPrintEnd,
    kTagBegin,  // {%
    kTagEnd,
    kName,
    kOperator,
    kString,  // with its escapes decoded
    kInteger,
    kFloat,
    kEnd,
  };

  Kind kind;
  std::string text;
  int line;
};

// Drops comments and whitespace as Jinja does with trim_blocks and lstrip_blocks. Ends with kEnd.
std::vector<Token> Lex(std::string_view source);

}  // namespace ropewalk::jinja
