// How a model writes tool calls and reasoning, and which chats it takes, as its template shows.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace ropewalk::chat {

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

// The shapes of chat that a template shows whole and in order. Any other is reshaped.
struct TurnRules {
  bool calls = false;  // otherwise, calls and results are written into the messages' text
  bool empty_turns = false;
  bool any_opening = false;  // with the assistant's turn first, or none of the user's
  bool repeated_roles = false;
  bool first_system = false;  // if the user's turn is the last
  bool first_system_at_any_end = false;
  bool later_system = false;
  bool several_calls = false;
  bool text_with_calls = false;
  bool user_after_results = false;
  bool unanswered_calls = false;
};

// From the least to the greatest.
inline constexpr std::string_view kEfforts[] = {"none", "minimal", "low", "medium",
                                                "high", "xhigh",   "max"};

struct ChatDialect {
  bool known = false;      // false if the template rendered not even the simplest chat
  JsonDocument variables;  // that its probes were rendered with
  CallStyle style = CallStyle::kQwen;
  // If not, tools have to be written into the messages' text.
  bool renders_tools = false;
  bool needs_tool_list = false;  // even an empty one
  // Whether it takes results only as the tool_responses of the message that has the calls.
  bool embeds_results = false;
  bool shows_any_role = false;
  TurnRules without_tools;
  TurnRules with_tools;
  std::optional<ReasoningTags> reasoning;
  std::vector<std::string_view> efforts;  // those of kEfforts that it takes as reasoning_effort
};

}  // namespace ropewalk::chat
