#include "runtime/text/tools/history.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/text/grammar/json.h"
#include "runtime/text/tools/answer_syntax.h"
#include "runtime/text/tools/template_probes.h"
#include "runtime/text/tools/tool_list.h"
#include "runtime/text/tools/turn_order.h"

namespace ropewalk {
namespace {

using grammar::Json;
using grammar::ParseJson;

constexpr std::string_view kHowToCall =
    "To call a tool, write its name and its arguments like this:\n"
    "<tool_call>\n{\"name\": \"...\", \"arguments\": {...}}\n</tool_call>";

// Each takes a few renderings.
constexpr size_t kMaxProbedRoles = 16;
// Of a call's id or name, which each of its results may repeat.
constexpr size_t kMaxLabelBytes = 256;

void FitId(CallStyle style, Json& id) {
  const std::string text = id.is_string() ? id.get<std::string>() : "";
  if (CallTags(style).front() != kMistralCall) {
    id = text.size() <= kMaxLabelBytes ? text : CallIdFrom(text, /*length=*/24);
  } else if (text.size() != kMistralIdLength || !std::ranges::all_of(text, absl::ascii_isalnum)) {
    id = CallIdFrom(text, kMistralIdLength);
  }
}

Status FitCall(CallStyle style, Json& call) {
  if (!call.contains("function") || !call["function"].contains("name") ||
      !call["function"]["name"].is_string()) {
    return InvalidArgument("a tool call has no function name");
  }
  if (call["function"]["name"].get_ref<const std::string&>().size() > kMaxLabelBytes) {
    return InvalidArgument("a tool call's name has over {} bytes", kMaxLabelBytes);
  }
  FitId(style, call["id"]);
  Json& arguments = call["function"]["arguments"];
  if (arguments.is_null() || arguments == "") arguments = Json::object();
  if (arguments.is_object()) return OkStatus();
  const std::string text = arguments.is_string() ? arguments.get<std::string>() : arguments.dump();
  // A call that was cut short stays in the history, and the model should see what went wrong.
  StatusOr<Json> parsed = ParseJson(text, "it");
  arguments =
      parsed.ok() && parsed->is_object() ? *std::move(parsed) : Json{{"invalid_arguments", text}};
  return OkStatus();
}

StatusOr<ChatTurn> ReadTurn(const ChatDialect& dialect, ChatMessage message) {
  ChatTurn turn{message.role == "developer" ? "system" : message.role, std::move(message.content)};
  if (message.fields_json.empty()) return turn;
  Json& fields = turn.fields;
  RW_ASSIGN_OR_RETURN(fields, ParseJson(message.fields_json, "it"));
  if (!fields.is_object()) return InvalidArgument("its fields must be a JSON object");
  // Templates join the content to other text, and take any list of calls for at least one.
  if (fields.contains("content") && fields["content"].is_null()) fields.erase("content");
  if (fields.contains("tool_call_id")) FitId(dialect.style, fields["tool_call_id"]);
  if (fields.contains("tool_calls") && !fields["tool_calls"].empty()) {
    Json& calls = fields["tool_calls"];
    if (!calls.is_array() || calls.size() > kMaxCallsInMessage) {
      return InvalidArgument("tool_calls must be a list of at most {}", kMaxCallsInMessage);
    }
    if (turn.role != "assistant") return InvalidArgument("only an assistant makes tool calls");
    calls.swap(turn.calls);
  }
  fields.erase("tool_calls");
  for (Json& call : turn.calls) RW_RETURN_IF_ERROR(FitCall(dialect.style, call));
  return turn;
}

// Harmony's template has its own name for reasoning, and refuses both that and text before a call.
void MoveToThinking(ChatTurn& turn) {
  const Json reasoning = turn.fields.value("reasoning_content", Json());
  if (!reasoning.is_string()) return;
  std::string thinking = reasoning;
  if (!turn.calls.empty()) AppendParagraph(std::exchange(turn.content, ""), thinking);
  turn.fields["thinking"] = std::move(thinking);
}

ChatMessage WriteTurn(ChatTurn turn) {
  if (!turn.calls.empty()) turn.fields["tool_calls"] = std::move(turn.calls);
  return {std::move(turn.role), std::move(turn.content),
          turn.fields.empty() ? "" : turn.fields.dump()};
}

void QuoteUnknownRoles(const ChatTemplate& chat_template, const ChatDialect& dialect,
                       bool uses_tools, ChatTurns& turns) {
  std::map<std::string, bool> shown = {{"system", true}, {"user", true}, {"assistant", true}};
  if (uses_tools) shown["tool"] = true;
  for (ChatTurn& turn : turns) {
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
  for (ChatTurn& turn : turns) {
    for (const Json& call : std::exchange(turn.calls, {})) {
      turn.content +=
          fmt::format("{}{}\n{{\"name\": {}, \"arguments\": {}}}\n{}",
                      turn.content.empty() ? "" : "\n", kQwenCall, call["function"]["name"].dump(),
                      call["function"]["arguments"].dump(), kQwenCallEnd);
    }
    const bool is_result = turn.role == "tool";
    if (is_result) turn = {"user", "<tool_response>\n" + turn.content + "\n</tool_response>"};
    if (std::exchange(after_result, is_result) && turn.role == "user") {
      written.back().content += "\n" + turn.content;
    } else {
      written.push_back(std::move(turn));
    }
  }
  turns = std::move(written);
}

void WriteToolsAsText(const Json& tools, ChatTurns& turns) {
  std::string text = "You can use these tools:\n";
  for (const Json& tool : tools) text += tool["function"].dump() + "\n";
  text.append("\n").append(kHowToCall);
  if (turns.empty() || turns.front().role != "system") turns.insert(turns.begin(), {"system"});
  AppendParagraph(text, turns.front().content);
}

// Those that the chat itself introduces are left out, so that adding one keeps the cached prefix.
StatusOr<Json> ToolsToShow(std::string_view tools_json) {
  RW_ASSIGN_OR_RETURN(Json tools, ParseJson(tools_json.empty() ? "[]" : tools_json, "tools"));
  auto& list = tools.get_ref<Json::array_t&>();
  const auto deferred = [](const Json& tool) { return tool.contains(kDeferredTool); };
  if (!std::ranges::all_of(list, deferred)) std::erase_if(list, deferred);
  for (Json& tool : list) tool.erase(kDeferredTool);
  return tools;
}

// Has only what every template can print. The descriptions keep what the rest said.
Json PlainParameters(const Json& schema) {
  Json plain = {{"type", "object"}, {"properties", Json::object()}, {"required", Json::array()}};
  if (!schema.contains("properties") || !schema["properties"].is_object()) return plain;
  auto& properties = plain["properties"].get_ref<Json::object_t&>();
  for (const auto& [name, value] : schema["properties"].get_ref<const Json::object_t&>()) {
    const bool typed = value.contains("type") && value["type"].is_string();
    Json property = {{"type", typed ? value["type"] : "object"}, {"description", value.dump()}};
    if (property["type"] == "array") property["items"] = {{"type", "object"}};
    properties.emplace_back(name, std::move(property));
  }
  if (schema.contains("required") && schema["required"].is_array()) {
    plain["required"] = schema["required"];
  }
  return plain;
}

// Simplifies the tools that the template fails on, and says whether there were any.
bool SimplifyTools(const ChatTemplate& chat_template, const ChatDialect& dialect, Json& tools) {
  const auto renders = [&](const Json& tool) {
    return RendersTools(chat_template, dialect, Json::array({tool}).dump());
  };
  bool changed = false;
  for (Json& tool : tools) {
    if (renders(tool)) continue;
    changed = true;
    Json& function = tool["function"];
    if (function["description"].is_null()) function["description"] = "";
    if (!renders(tool)) function["parameters"] = PlainParameters(function["parameters"]);
  }
  return changed;
}

}  // namespace

StatusOr<MarkedText> RenderChat(const ChatTemplate& chat_template, const ChatDialect& dialect,
                                std::vector<ChatMessage> messages, ChatOptions options) {
  ChatTurns turns;
  for (ChatMessage& message : messages) {
    StatusOr<ChatTurn> turn = ReadTurn(dialect, std::move(message));
    if (!turn.ok()) return WithContext(turn.status(), fmt::format("messages[{}]", turns.size()));
    turns.push_back(*std::move(turn));
  }
  RW_ASSIGN_OR_RETURN(Json tools, ToolsToShow(options.tools_json));
  const bool has_calls = std::ranges::any_of(turns, [](auto& t) { return !t.calls.empty(); });
  const bool uses_tools = has_calls || !tools.empty();
  if (!tools.empty() && !dialect.renders_tools) WriteToolsAsText(std::exchange(tools, {}), turns);
  options.tools_json = !tools.empty() ? tools.dump() : dialect.needs_tool_list ? "[]" : "";
  const TurnRules& rules = tools.empty() ? dialect.without_tools : dialect.with_tools;

  if (uses_tools) MatchResults(turns);
  QuoteUnknownRoles(chat_template, dialect, uses_tools, turns);
  if (dialect.style == CallStyle::kHarmony) std::ranges::for_each(turns, MoveToThinking);
  if (uses_tools && !rules.calls) WriteCallsAsText(turns);
  ArrangeTurns(rules, turns);
  if (dialect.embeds_results) EmbedResults(turns);

  messages.clear();
  for (ChatTurn& turn : turns) messages.push_back(WriteTurn(std::move(turn)));
  StatusOr<MarkedText> prompt = chat_template.Render(messages, options);
  if (prompt.ok() || !SimplifyTools(chat_template, dialect, tools)) return prompt;
  options.tools_json = tools.dump();
  return chat_template.Render(messages, options);
}

}  // namespace ropewalk
