// How a model writes tool calls and reasoning, as its chat template shows.
#pragma once

#include <optional>
#include <string_view>

#include "runtime/text/chat_template.h"

namespace ropewalk {

enum class CallStyle {
  kQwen,           // <tool_call>{"name": "f", "arguments": {}}</tool_call>
  kLlama,          // {"name": "f", "parameters": {}}
  kMistralList,    // [TOOL_CALLS][{"name": "f", "arguments": {}, "id": "a1b2c3d4e"}]
  kMistralArgs,    // [TOOL_CALLS]f[ARGS]{}
  kMistralIdArgs,  // [TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{}
};

inline constexpr std::string_view kQwenCall = "<tool_call>";
inline constexpr std::string_view kQwenCallEnd = "</tool_call>";
inline constexpr std::string_view kLlamaCall = "<|python_tag|>";
inline constexpr std::string_view kMistralCall = "[TOOL_CALLS]";
inline constexpr std::string_view kMistralId = "[CALL_ID]";
inline constexpr std::string_view kMistralArguments = "[ARGS]";
inline constexpr size_t kMistralIdLength = 9;

struct ReasoningTags {
  std::string_view open;
  std::string_view close;
  std::string_view gap;  // between the closing tag and the answer
};

struct ChatDialect {
  CallStyle style = CallStyle::kQwen;
  // If not, tools and calls have to be written into the messages' text.
  bool renders_tools = false;
  bool renders_system = false;
  std::optional<ReasoningTags> reasoning;
};

// Renders a sample chat and looks at the result, so it does not matter how the template is written.
ChatDialect DetectDialect(const ChatTemplate& chat_template, std::string_view source);

}  // namespace ropewalk
