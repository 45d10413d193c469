#include "runtime/text/tools/dialect.h"

#include <string>
#include <utility>
#include <vector>

#include "runtime/text/tools/harmony.h"

namespace ropewalk {
namespace {

constexpr ReasoningTags kReasoningTags[] = {{"<think>", "</think>", "\n\n"},
                                            {"[THINK]", "[/THINK]", ""},
                                            {"<|channel>thought", "<channel|>", "", true}};

constexpr std::string_view kSampleTools = R"([{"type": "function", "function": {
  "name": "sample", "description": "Sample-description", "parameters": {"type": "object",
  "properties": {"x": {"type": "integer", "description": "A number"}}, "required": ["x"]}}}])";
constexpr std::string_view kSampleCall = R"({"tool_calls": [{"id": "a1b2c3d4e", "type": "function",
  "function": {"name": "sample", "arguments": {"x": 1}}}]})";
constexpr std::string_view kSampleResult = R"({"tool_call_id": "a1b2c3d4e", "name": "sample"})";

// The sample's call in each style, without spaces.
constexpr std::pair<std::string_view, CallStyle> kCalls[] = {
    {R"(<tool_call>{"name":"sample","arguments":{"x":1}}</tool_call>)", CallStyle::kQwen},
    {R"([TOOL_CALLS][{"name":"sample","arguments":{"x":1})", CallStyle::kMistralList},
    {R"([TOOL_CALLS]sample[ARGS]{"x":1})", CallStyle::kMistralArgs},
    {R"([TOOL_CALLS]sample[CALL_ID]a1b2c3d4e[ARGS]{"x":1})", CallStyle::kMistralIdArgs},
    {R"(<|end_header_id|>{"name":"sample","parameters":{"x":1}})", CallStyle::kLlama},
    {"<tool_call><function=sample><parameter=x>1</parameter></function></tool_call>",
     CallStyle::kQwenXml},
    {"<|tool_call>call:sample{x:1}<tool_call|>", CallStyle::kGemma},
    {"to=functions.sample<|channel|>commentary", CallStyle::kHarmony},
    {"<|channel|>commentaryto=functions.sample", CallStyle::kHarmony}};

// Empty if the template refuses the chat.
std::string RenderWithoutSpaces(const ChatTemplate& chat_template,
                                const std::vector<ChatMessage>& messages, std::string_view tools) {
  // Real templates need a hundredth of this, and a model's load waits for it.
  const jinja::Limits limits{.steps = 1'000'000, .memory_bytes = size_t{16} << 20};
  const StatusOr<MarkedText> rendered =
      chat_template.Render(messages, {.tools_json = std::string(tools), .limits = limits});
  std::string text = rendered.ok() ? rendered->text : "";
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return text;
}

bool Has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

ChatDialect DetectDialect(const ChatTemplate& chat_template, std::string_view source) {
  ChatDialect dialect;
  const ChatMessage question{"user", "Question"};
  dialect.renders_system =
      Has(RenderWithoutSpaces(chat_template, {{"system", "Sample-rules"}, question}, ""),
          "Sample-rules");

  const std::string with_call = RenderWithoutSpaces(chat_template,
                                                    {question,
                                                     {"assistant", "", std::string(kSampleCall)},
                                                     {"tool", "2", std::string(kSampleResult)}},
                                                    kSampleTools);
  for (const auto& [call, style] : kCalls) {
    if (!Has(with_call, call) || !Has(with_call, "Sample-description")) continue;
    dialect.style = style;
    dialect.renders_tools = true;
  }
  for (const ReasoningTags& tags : kReasoningTags) {
    if (Has(source, tags.open) || Has(source, tags.close)) dialect.reasoning = tags;
  }
  if (dialect.style == CallStyle::kHarmony) {
    dialect.reasoning = ReasoningTags{kHarmonyStart, kHarmonyEnd, "", true};
  }
  dialect.embeds_results = dialect.style == CallStyle::kGemma && !Has(with_call, "response:sample");
  return dialect;
}

}  // namespace ropewalk
