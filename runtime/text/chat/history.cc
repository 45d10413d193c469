#include "runtime/text/chat/history.h"

#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/utf8.h"
#include "runtime/text/chat/answer_syntax.h"
#include "runtime/text/chat/template_probes.h"

namespace ropewalk::chat {
namespace {

ptrdiff_t Rank(std::string_view effort) {
  return std::ranges::find(kEfforts, effort) - std::begin(kEfforts);
}

// Of two that are as near, the greater.
std::string_view Nearest(const std::vector<std::string_view>& taken, std::string_view effort) {
  return *std::ranges::min_element(taken.rbegin(), taken.rend(), {}, [&](std::string_view other) {
    return std::abs(Rank(other) - Rank(effort));
  });
}

constexpr std::string_view kHowToCall =
    "To call a tool, write its name and its arguments like this:\n"
    "<tool_call>\n{\"name\": \"...\", \"arguments\": {...}}\n</tool_call>";

// Each takes a few renderings.
constexpr size_t kMaxProbedRoles = 16;
// Of a call's id or name, which each of its results may repeat.
constexpr size_t kMaxLabelBytes = 256;

void FitId(CallStyle style, std::string& id) {
  if (CallTags(style).front() != kMistralCall) {
    if (id.size() > kMaxLabelBytes) id = CallIdFrom(id, /*length=*/24);
  } else if (id.size() != kMistralIdLength || !std::ranges::all_of(id, absl::ascii_isalnum)) {
    id = CallIdFrom(id, kMistralIdLength);
  }
}

Status FitMessage(CallStyle style, ChatMessage& message) {
  if (message.role == "developer") message.role = "system";
  if (message.tool_call_id == "") message.tool_call_id.reset();
  if (message.tool_call_id) FitId(style, *message.tool_call_id);
  if (message.calls.size() > kMaxCallsInMessage) {
    return InvalidArgument("tool_calls must be a list of at most {}", kMaxCallsInMessage);
  }
  for (ToolCall& call : message.calls) {
    if (message.role != "assistant") return InvalidArgument("only an assistant makes tool calls");
    if (call.name.size() > kMaxLabelBytes) {
      return InvalidArgument("a tool call's name has over {} bytes", kMaxLabelBytes);
    }
    FitId(style, call.id);
  }
  return OkStatus();
}

// Harmony's template has its own name for reasoning, and refuses both that and text before a call.
void MoveToThinking(ChatMessage& turn) {
  if (turn.reasoning.empty()) return;
  turn.thinking = turn.reasoning;
  if (!turn.calls.empty())
    turn.thinking.Append(std::exchange(turn.content, {}), kBetweenParagraphs);
}

void QuoteUnknownRoles(const ChatTemplate& chat_template, const ChatDialect& dialect,
                       bool uses_tools, ChatTurns& turns) {
  std::map<std::string, bool> shown = {{"system", true}, {"user", true}, {"assistant", true}};
  if (uses_tools) shown["tool"] = true;
  for (ChatMessage& turn : turns) {
    if (!shown.contains(turn.role)) {
      // Templates that print any role may still have their own ideas about results.
      shown[turn.role] =
          (dialect.shows_any_role && turn.role != "tool") ||
          (shown.size() < kMaxProbedRoles && ShowsRole(chat_template, dialect, turn.role));
    }
    if (!shown[turn.role]) QuoteAsUser(turn);
  }
}

// Results that follow each other become one turn of the user's.
void WriteCallsAsText(ChatTurns& turns) {
  ChatTurns written;
  bool after_result = false;
  for (ChatMessage& turn : turns) {
    for (const ToolCall& call : std::exchange(turn.calls, {})) {
      turn.content.Append(fmt::format("{}\n{{\"name\": {}, \"arguments\": {}}}\n{}", kQwenCall,
                                      JsonTree(call.name).dump(),
                                      call.ParsedArguments().root().Tree().dump(), kQwenCallEnd),
                          "\n");
    }
    const bool is_result = turn.role == "tool";
    if (is_result)
      turn = {"user",
              Content("<tool_response>\n").Append(turn.content).Append("\n</tool_response>")};
    if (std::exchange(after_result, is_result) && turn.role == "user") {
      written.back().content.Append("\n").Append(std::move(turn.content));
    } else {
      written.push_back(std::move(turn));
    }
  }
  turns = std::move(written);
}

void WriteToolsAsText(const std::vector<Tool>& tools, ChatTurns& turns) {
  std::string text = "You can use these tools:\n";
  for (const Tool& tool : tools) {
    JsonTree function = {{"name", tool.name}};
    if (tool.description) function["description"] = *tool.description;
    if (!tool.parameters.empty()) function["parameters"] = tool.parameters.root().Tree();
    if (tool.strict) function["strict"] = true;
    text += function.dump() + "\n";
  }
  text.append("\n").append(kHowToCall);
  if (turns.empty() || turns.front().role != "system") turns.insert(turns.begin(), {"system"});
  turns.front().content.Append(std::move(text), kBetweenParagraphs);
}

// Has only what every template can print. The descriptions keep what the rest said.
JsonTree PlainParameters(const JsonTree& schema) {
  JsonTree plain = {
      {"type", "object"}, {"properties", JsonTree::object()}, {"required", JsonTree::array()}};
  if (!schema.contains("properties") || !schema["properties"].is_object()) return plain;
  auto& properties = plain["properties"].get_ref<JsonTree::object_t&>();
  for (const auto& [name, value] : schema["properties"].get_ref<const JsonTree::object_t&>()) {
    const bool typed = value.contains("type") && value["type"].is_string();
    JsonTree property = {{"type", typed ? value["type"] : "object"}, {"description", value.dump()}};
    if (property["type"] == "array") property["items"] = {{"type", "object"}};
    properties.emplace_back(name, std::move(property));
  }
  if (schema.contains("required") && schema["required"].is_array()) {
    plain["required"] = schema["required"];
  }
  return plain;
}

// Simplifies the tools that the template fails on, and says whether there were any.
bool SimplifyTools(const ChatTemplate& chat_template, const ChatDialect& dialect,
                   std::vector<Tool>& tools) {
  bool changed = false;
  for (Tool& tool : tools) {
    if (RendersTool(chat_template, dialect, tool)) continue;
    changed = true;
    if (!tool.description) tool.description = "";
    if (RendersTool(chat_template, dialect, tool)) continue;
    const std::string plain = PlainParameters(tool.parameters.root().Tree()).dump();
    tool.parameters = JsonDocument(plain, {.max_depth = SIZE_MAX});
  }
  return changed;
}

}  // namespace

Status SetThinkingVariables(const ChatDialect& dialect, std::optional<bool> enabled,
                            std::string_view effort, ChatOptions& options) {
  options.thinking = enabled;
  // Harmony has no way to say that the model should not think. Others would think at any effort.
  const bool harmony = dialect.style == CallStyle::kHarmony;
  if (enabled == false && (effort.empty() || !harmony)) {
    const bool takes_none = harmony || std::ranges::count(dialect.efforts, "none") > 0;
    effort = takes_none && !options.variables.root()["reasoning_effort"].present() ? "none" : "";
  }
  if (!effort.empty() && !dialect.efforts.empty()) {
    if (Rank(effort) == std::ssize(kEfforts)) {
      return InvalidArgument("the reasoning effort is \"{}\", but must be one of {}",
                             RepairUtf8(effort.substr(0, 40)), fmt::join(kEfforts, ", "));
    }
    options.effort = Nearest(dialect.efforts, effort);
  }
  return OkStatus();
}

StatusOr<text::MarkedText> RenderChat(const ChatTemplate& chat_template, const ChatDialect& dialect,
                                      ChatTurns turns, ChatOptions options) {
  for (size_t i = 0; i < turns.size(); ++i) {
    const Status fitted = FitMessage(dialect.style, turns[i]);
    if (!fitted.ok()) return WithContext(fitted, fmt::format("messages[{}]", i));
  }
  // Those that the chat itself introduces are left out, so that adding one keeps the cached prefix.
  std::vector<Tool>& tools = options.tools;
  if (!std::ranges::all_of(tools, &Tool::deferred))
    std::erase_if(tools, std::mem_fn(&Tool::deferred));
  const bool has_calls = std::ranges::any_of(turns, [](auto& t) { return !t.calls.empty(); });
  const bool uses_tools = has_calls || !tools.empty();
  if (!tools.empty() && !dialect.renders_tools) WriteToolsAsText(std::exchange(tools, {}), turns);
  options.lists_no_tools = dialect.needs_tool_list;
  const TurnRules& rules = tools.empty() ? dialect.without_tools : dialect.with_tools;

  if (uses_tools) MatchResults(turns);
  QuoteUnknownRoles(chat_template, dialect, uses_tools, turns);
  if (dialect.style == CallStyle::kHarmony) std::ranges::for_each(turns, MoveToThinking);
  if (uses_tools && !rules.calls) WriteCallsAsText(turns);
  ArrangeTurns(rules, turns);
  if (dialect.embeds_results) EmbedResults(turns);

  StatusOr<text::MarkedText> prompt = chat_template.Render(turns, options);
  if (prompt.ok() || !SimplifyTools(chat_template, dialect, tools)) return prompt;
  return chat_template.Render(turns, options);
}

}  // namespace ropewalk::chat
