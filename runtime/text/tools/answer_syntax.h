// The tags that one answer may hold. Its grammar and its parser both work from this.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/tools/dialect.h"
#include "runtime/text/tools/tool_list.h"

namespace ropewalk {

enum class Reasoning {
  kNone,
  kMayOpen,    // the answer may start with the opening tag
  kOpen,       // the prompt ends with it
  kForbidden,  // the model might open it, and must not
};

struct AnswerSyntax {
  // The tags that the parser looks for, which a tokenizer may have as special tokens.
  std::vector<std::string_view> Tags() const;

  Reasoning reasoning = Reasoning::kNone;
  ReasoningTags reasoning_tags;
  CallStyle style = CallStyle::kQwen;
  // Where one of these is written, the text ends and the calls begin. Empty if there are none.
  std::vector<std::string> openers;
  // Whether they count only before any text. JSON, for one, may hold a tag in a string.
  bool calls_come_first = false;
};

// The tags that calls are written with.
std::vector<std::string_view> CallTags(CallStyle style);

// A Llama call need not have a tag, so it is known by these ways to start one of a tool.
std::vector<std::string> LlamaCallStarts(const Tool& tool);

std::vector<std::string> CallOpeners(CallStyle style, std::span<const Tool> tools);

}  // namespace ropewalk
