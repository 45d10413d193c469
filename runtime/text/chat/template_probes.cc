#include "runtime/text/chat/template_probes.h"

#include <absl/strings/str_split.h>
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "runtime/text/chat/answer_syntax.h"
#include "runtime/text/chat/history.h"

namespace ropewalk::chat {
namespace {

constexpr ReasoningTags kReasoningTags[] = {{"<think>", "</think>", "\n\n"},
                                            {"[THINK]", "[/THINK]", ""},
                                            {"<|channel>thought", "<channel|>", "", true}};

constexpr std::string_view kSampleParameters = R"({"type": "object",
  "properties": {"x": {"type": "integer", "description": "A number"}}, "required": ["x"]})";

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

// A sample chat has a letter for each turn: system, user, assistant, an empty one of the
// assistant's, a call, two calls, text with a call, and a tool's result.
struct Lesson {
  bool TurnRules::* rule;
  std::string_view samples;
};
// Each is tried with those before it, and with the chat reshaped for those after it.
constexpr Lesson kLessons[] = {{&TurnRules::calls, "uct uctau uctct"},
                               {&TurnRules::empty_turns, "ueu"},
                               {&TurnRules::any_opening, "au a s sau ct"},
                               {&TurnRules::repeated_roles, "uu uaau uauu uxtau"},
                               {&TurnRules::first_system, "su suau s"},
                               {&TurnRules::first_system_at_any_end, "sua suct"},
                               {&TurnRules::later_system, "ssu us usu usau uasu suasu ucts uctsau"},
                               {&TurnRules::several_calls, "udtt udttau udtau"},
                               {&TurnRules::text_with_calls, "uxt uxtau"},
                               {&TurnRules::user_after_results, "uctu uctuau"},
                               {&TurnRules::unanswered_calls, "ucu ucau ucct"}};

// Real templates need a hundredth of this, and a model's load waits for it.
ChatOptions ForProbe(const ChatDialect& dialect, std::vector<Tool> tools = {}) {
  return {.tools = std::move(tools),
          .lists_no_tools = dialect.needs_tool_list,
          .variables = dialect.variables,
          .limits = {.steps = 1'000'000, .memory_bytes = size_t{16} << 20}};
}

bool Has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// A chat whose texts can be found in a prompt.
class Sample {
 public:
  Sample& Say(const std::string& role) {
    // Mistral's templates show the first system message last, and Gemma's an answer with its calls.
    const bool moves = role == "assistant" || (role == "system" && messages_.empty());
    messages_.push_back({role, Mark(/*in_order=*/!moves)});
    return *this;
  }

  Sample& Add(char letter) {
    if (letter == 's' || letter == 'u' || letter == 'a') {
      return Say(letter == 's' ? "system" : letter == 'u' ? "user" : "assistant");
    }
    if (letter == 't') {
      Say("tool").messages_.back().tool_call_id = Id(results_++);
      return *this;
    }
    ChatMessage& message = messages_.emplace_back(ChatMessage{"assistant"});
    if (letter == 'e') return *this;
    if (letter == 'x') message.content = Mark(/*in_order=*/false);
    results_ = calls_;
    message.calls.push_back(Call());
    if (letter == 'd') message.calls.push_back(Call());
    return *this;
  }

  const std::vector<ChatMessage>& messages() const { return messages_; }

  bool IsWholeIn(const StatusOr<text::MarkedText>& prompt) const {
    if (!prompt.ok()) return false;
    size_t at = 0;
    for (const auto& [mark, in_order] : marks_) {
      const size_t found = prompt->text.find(mark, in_order ? at : 0);
      if (found == std::string::npos) return false;
      if (in_order) at = found;
    }
    return true;
  }

 private:
  static std::string Id(int call) { return fmt::format("sample{:03}", call); }

  std::string Mark(bool in_order) {
    return marks_.emplace_back(fmt::format("Sample{}text", marks_.size()), in_order).first;
  }

  ToolCall Call() {
    return {Id(calls_++), "sample", fmt::format(R"({{"x": "{}"}})", Mark(/*in_order=*/false))};
  }

  std::vector<ChatMessage> messages_;
  std::vector<std::pair<std::string, bool>> marks_;
  int calls_ = 0;
  int results_ = 0;
};

class Prober {
 public:
  Prober(const ChatTemplate& chat_template, const JsonDocument& variables)
      : template_(chat_template), dialect_{.variables = variables} {}

  ChatDialect Learn() && {
    dialect_.known = Shows("u", plain_);
    if (!dialect_.known) {
      dialect_.needs_tool_list = true;
      dialect_.known = dialect_.needs_tool_list = Shows("u", plain_);
    }
    LearnStyle();
    LearnReasoning();
    dialect_.shows_any_role = ShowsRole(template_, dialect_, "sample");
    LearnRules(plain_, dialect_.without_tools);
    if (dialect_.renders_tools) LearnRules(with_tools_, dialect_.with_tools);
    return std::move(dialect_);
  }

 private:
  bool Shows(std::string_view letters, const ChatOptions& options) const {
    Sample sample;
    for (const char letter : letters) sample.Add(letter);
    return sample.IsWholeIn(RenderChat(template_, dialect_, sample.messages(), options));
  }

  void LearnStyle() {
    const StatusOr<text::MarkedText> rendered = template_.Render(
        {{"user", "Question"},
         {.role = "assistant", .calls = {{"a1b2c3d4e", "sample", R"({"x": 1})"}}},
         {.role = "tool", .content = "2", .name = "sample", .tool_call_id = "a1b2c3d4e"}},
        with_tools_);
    std::string text = rendered.ok() ? rendered->text : "";
    std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
    for (const auto& [call, style] : kCalls) {
      if (!Has(text, call) || !Has(text, "Sample-description")) continue;
      dialect_.style = style;
      dialect_.renders_tools = true;
    }
    dialect_.embeds_results = dialect_.style == CallStyle::kGemma && !Has(text, "response:sample");
  }

  void LearnReasoning() {
    const std::string& source = template_.source();
    for (const ReasoningTags& tags : kReasoningTags) {
      if (Has(source, tags.open) || Has(source, tags.close)) dialect_.reasoning = tags;
    }
    if (dialect_.style == CallStyle::kHarmony) {
      dialect_.reasoning = ReasoningTags{kHarmonyStart, kHarmonyEnd, "", true};
      dialect_.efforts = {"low", "medium", "high"};  // its template prints any word
    } else if (Has(source, "reasoning_effort")) {
      ChatOptions options = plain_;
      options.variables = JsonDocument(R"({"enable_thinking": true})");
      for (const std::string_view effort : kEfforts) {
        options.effort = effort;
        if (Shows("u", options)) dialect_.efforts.push_back(effort);
      }
    }
  }

  void LearnRules(const ChatOptions& options, TurnRules& rules) {
    for (const auto& [rule, samples] : kLessons) {
      rules.*rule = rule != &TurnRules::calls || dialect_.renders_tools;
      for (const std::string& letters :
           std::vector<std::string>(absl::StrSplit(std::string(samples), ' '))) {
        rules.*rule = rules.*rule && Shows(letters, options);
      }
    }
    // Its template shows that text as reasoning, and like that only until the next answer.
    if (dialect_.style == CallStyle::kHarmony) rules.text_with_calls = true;
  }

  const ChatTemplate& template_;
  ChatDialect dialect_;
  const ChatOptions plain_ = ForProbe(dialect_);
  const ChatOptions with_tools_ =
      ForProbe(dialect_, {{"sample", "Sample-description", JsonDocument(kSampleParameters)}});
};

}  // namespace

ChatDialect DetectDialect(const ChatTemplate& chat_template, const JsonDocument& variables) {
  return Prober(chat_template, variables).Learn();
}

bool IgnoresMessages(const ChatTemplate& chat_template) {
  const Sample sample = Sample().Say("user");
  const StatusOr<text::MarkedText> prompt = chat_template.Render(sample.messages(), ForProbe({}));
  return prompt.ok() && !sample.IsWholeIn(prompt);
}

bool ShowsRole(const ChatTemplate& chat_template, const ChatDialect& dialect,
               const std::string& role) {
  const Sample samples[] = {Sample().Say(role).Say("assistant").Say(role),
                            Sample().Say("user").Say(role).Say("user"),
                            Sample().Say("user").Say("assistant").Say(role).Say(role).Say("user")};
  return std::ranges::all_of(samples, [&](const Sample& sample) {
    return sample.IsWholeIn(chat_template.Render(sample.messages(), ForProbe(dialect)));
  });
}

bool RendersTool(const ChatTemplate& chat_template, const ChatDialect& dialect, const Tool& tool) {
  return chat_template.Render({{"user", "Question"}}, ForProbe(dialect, {tool})).ok();
}

}  // namespace ropewalk::chat
