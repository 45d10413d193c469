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
  kQwenXml,        // <tool_call><function=f><parameter=k>v</parameter></function></tool_call>
  kGemma,          // <|tool_call>call:f{k:<|"|>v<|"|>}<tool_call|>
  kHarmony,        // <|channel|>commentary to=functions.f<|message|>{}
};

inline constexpr std::string_view kQwenCall = "<tool_call>";
inline constexpr std::string_view kQwenCallEnd = "</tool_call>";
inline constexpr std::string_view kLlamaCall = "<|python_tag|>";
inline constexpr std::string_view kMistralCall = "[TOOL_CALLS]";
inline constexpr std::string_view kMistralId = "[CALL_ID]";
inline constexpr std::string_view kMistralArguments = "[ARGS]";
inline constexpr size_t kMistralIdLength = 9;
inline constexpr std::string_view kXmlFunction = "<function=";
inline constexpr std::string_view kXmlFunctionEnd = "</function>";
inline constexpr std::string_view kGemmaCall = "<|tool_call>";
inline constexpr std::string_view kGemmaCallEnd = "<tool_call|>";
inline constexpr std::string_view kGemmaName = "call:";
inline constexpr std::string_view kGemmaQuote = "<|\"|>";

// Harmony's are those around any message, whose header says whether it is reasoning.
struct ReasoningTags {
  // The part of `open` that is a token, without a channel's name after it.
  std::string_view mark() const { return open.substr(0, open.find_first_of(">]") + 1); }

  std::string_view open;
  std::string_view close;
  std::string_view gap;   // between the closing tag and the answer
  bool reserved = false;  // whether they are markup even after text has begun
};

struct ChatDialect {
  CallStyle style = CallStyle::kQwen;
  // If not, tools and calls have to be written into the messages' text.
  bool renders_tools = false;
  bool renders_system = false;
  // Whether it takes results only as the tool_responses of the message that has the calls.
  bool embeds_results = false;
  std::optional<ReasoningTags> reasoning;
};

// Renders a sample chat and looks at the result, so it does not matter how the template is written.
ChatDialect DetectDialect(const ChatTemplate& chat_template, std::string_view source);

}  // namespace ropewalk
