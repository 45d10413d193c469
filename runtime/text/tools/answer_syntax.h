// The tags that one answer may hold. Its grammar and its parser both work from this.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/grammar/property_types.h"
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
  // Whether the prompt ends where a Harmony header begins, and not inside a message.
  bool StartsWithHeader() const {
    return style == CallStyle::kHarmony && reasoning != Reasoning::kNone;
  }
  // Those that free text may not hold, if `reserves_tags`.
  std::vector<std::string_view> ReservedTags() const;
  const grammar::PropertyTypes& TypesOf(std::string_view tool) const;

  Reasoning reasoning = Reasoning::kNone;
  ReasoningTags reasoning_tags;
  CallStyle style = CallStyle::kQwen;
  // Where one of these is written, the text ends and the calls begin. Empty if there are none.
  std::vector<std::string> openers;
  // Whether they count only before any text. JSON, for one, may hold a tag in a string.
  bool calls_come_first = false;
  // Whether the reasoning's tags are looked for all through the text.
  bool reserves_tags = false;
  // By tool, for a style that does not show its values' types.
  std::map<std::string, grammar::PropertyTypes, std::less<>> parameter_types;
};

// The tags that calls are written with.
std::vector<std::string_view> CallTags(CallStyle style);

// A Llama call need not have a tag, so it is known by these ways to start one of a tool.
std::vector<std::string> LlamaCallStarts(const Tool& tool);

std::vector<std::string> CallOpeners(CallStyle style, std::span<const Tool> tools);

}  // namespace ropewalk
