// A parsed template. Rendering only reads it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/value.h"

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

// A variable's index in Program::names.
using Symbol = int;
inline constexpr Symbol kLoopSymbol = 0;
inline constexpr Symbol kCallerSymbol = 1;
inline constexpr Symbol kVarargsSymbol = 2;
inline constexpr Symbol kKwargsSymbol = 3;

struct Expression {
  // The comments list the operands.
  enum Kind {
    kConstant,
    kVariable,
    kList,         // items
    kTuple,        // items
    kDict,         // key, value, key, value...
    kAttribute,    // subject; `value` is the name
    kSlice,        // subject, start, stop, step
    kBinary,       // left, right
    kComparison,   // first, then a kLink for each operator of a < b < c
    kLink,         // right
    kAnd,          // left, right
    kOr,           // left, right
    kNot,          // operand
    kNegate,       // operand
    kConditional,  // if true, condition, if false
    kCall,         // callee, arguments
    kFilter,       // subject, arguments; `value` is the name
    kTest,         // subject, arguments; `value` is the name
    kBlockText,    // none: the subject of a block's filters
    // These are only arguments.
    kNamed,        // argument; `value` is the name
    kSpread,       // *list
    kSpreadNamed,  // **dict
  };

  Kind kind = kConstant;
  int line = 0;
  int height = 1;
  std::vector<Expression> operands;
  Value value;
  Symbol symbol = 0;
  Value (*binary)(const Value&, const Value&) = nullptr;
  bool (*comparison)(const Value&, const Value&) = nullptr;
  Function::Body builtin = nullptr;  // null for an unknown filter or test, which fails if reached
};

struct Statement;
using Block = std::vector<Statement>;

struct Signature {
  struct Parameter {
    Symbol symbol;
    std::optional<Expression> fallback;
  };
  std::vector<Parameter> parameters;
  // A macro takes further arguments only if its body reads them.
  bool reads_varargs = false;
  bool reads_kwargs = false;
};

struct Statement {
  // The comments list the expressions, then the blocks.
  enum Kind {
    kPrint,     // value
    kIf,        // a condition for each branch; the branches, then any else
    kFor,       // target, items, any condition; body, any else
    kSet,       // target, value
    kSetBlock,  // target, filters; body
    kFilter,    // filters; body
    kWith,      // target, value, target, value...; body
    kMacro,     // name; body
    kCall,      // call; body
    kBreak,
    kContinue,
  };

  Kind kind = kPrint;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  Signature signature;  // of kMacro and kCall
};

struct Program {
  Block body;
  std::vector<Text> names;
};

// Throws Error.
Program Parse(std::string_view source);

// Runs a template's statements. The thread must have a Budget. Throws Error.
Text Render(const Program& program, const Dict& variables);

}  // namespace ropewalk::jinja
