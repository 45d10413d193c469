// The grammar of a whole answer: reasoning, then text in some format, or tool calls.
#pragma once

#include <string>
#include <vector>

#include "runtime/text/chat/answer_syntax.h"
#include "runtime/text/grammar/grammar.h"
#include "runtime/text/grammar/output_format.h"

namespace ropewalk {

struct AnswerSpec {
  // Equal for two of one model's specs only if their grammars are.
  std::string Key() const;

  OutputFormat format;
  std::vector<CallableTool> tools;
  ToolChoice tool_choice;
  AnswerSyntax syntax;
};

// Sets the syntax's openers, and what goes with them, to suit the format, the tools and the choice.
void ChooseOpeners(AnswerSpec& spec);

StatusOr<grammar::Grammar> CompileAnswer(const AnswerSpec& spec);

}  // namespace ropewalk
