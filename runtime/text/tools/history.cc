#include "runtime/text/tools/history.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/text/grammar/json.h"
#include "runtime/text/tools/answer_syntax.h"
#include "runtime/text/tools/tool_list.h"
#include "runtime/text/tools/turn_order.h"
#include "runtime/text/utf8.h"

namespace ropewalk {
namespace {

using grammar::Json;
using grammar::ParseJson;

constexpr std::string_view kHowToCall =
    "To call a tool, write its name and its arguments like this:\n"
    "<tool_call>\n{\"name\": \"...\", \"arguments\": {...}}\n</tool_call>";

// Harmony knows three efforts, and no way to say that the model should not think.
constexpr std::pair<std::string_view, std::string_view> kHarmonyEfforts[] = {
    {"none", "low"},  {"minimal", "low"}, {"low", "low"}, {"medium", "medium"},
    {"high", "high"}, {"xhigh", "high"},  {"max", "high"}};

void FitId(CallStyle style, Json& id) {
  if (CallTags(style).front() != kMistralCall) return;
  const std::string text = id.is_string() ? id.get<std::string>() : "";
  const auto alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  if (text.size() == kMistralIdLength && std::ranges::all_of(text, alphanumeric)) return;
  id = CallIdFrom(text, kMistralIdLength);
}

Status FitCall(CallStyle style, Json& call) {
  if (!call.contains("function") || !call["function"].contains("name") ||
      !call["function"]["name"].is_string()) {
    return InvalidArgument("a tool call has no function name");
  }
  FitId(style, call["id"]);
  Json& arguments = call["function"]["arguments"];
  if (arguments.is_null() || arguments == "") arguments = Json::object();
  if (arguments.is_string()) {
    RW_ASSIGN_OR_RETURN(arguments,
                        ParseJson(arguments.get<std::string>(), "a tool call's arguments text"));
  }
  if (!arguments.is_object()) return InvalidArgument("a tool call's arguments must be an object");
  return OkStatus();
}

// Returns whether the message has calls.
StatusOr<bool> FitMessage(const ChatDialect& dialect, ChatMessage& message) {
  if (message.fields_json.empty()) return false;
  RW_ASSIGN_OR_RETURN(Json fields, ParseJson(message.fields_json, "it"));
  if (!fields.is_object()) return InvalidArgument("its fields must be a JSON object");
  // Templates join the content to other text, and take any list of calls for at least one.
  if (fields.contains("content") && fields["content"].is_null()) fields.erase("content");
  if (fields.contains("tool_calls") && fields["tool_calls"].empty()) fields.erase("tool_calls");
  if (fields.contains("tool_call_id")) FitId(dialect.style, fields["tool_call_id"]);

  const bool has_calls = fields.contains("tool_calls");
  if (has_calls) {
    Json& calls = fields["tool_calls"];
    if (!calls.is_array() || calls.size() > kMaxCallsInMessage) {
      return InvalidArgument("tool_calls must be a list of at most {}", kMaxCallsInMessage);
    }
    for (Json& call : calls) {
      RW_RETURN_IF_ERROR(FitCall(dialect.style, call));
      if (dialect.renders_tools) continue;
      message.content += fmt::format("{}{}\n{{\"name\": {}, \"arguments\": {}}}\n{}",
                                     message.content.empty() ? "" : "\n", kQwenCall,
                                     call["function"]["name"].dump(),
                                     call["function"]["arguments"].dump(), kQwenCallEnd);
    }
    if (!dialect.renders_tools) fields.erase("tool_calls");
  }
  if (dialect.style == CallStyle::kHarmony && fields.contains("reasoning_content")) {
    const Json reasoning = fields["reasoning_content"];
    fields["thinking"] = reasoning;
    if (has_calls) message.content.clear();  // the template refuses both before a call
  }
  message.fields_json = fields.dump();
  return has_calls;
}

// Results that follow each other become one turn of the user's.
void WriteResultsAsText(std::vector<ChatMessage>& messages) {
  std::vector<ChatMessage> turns;
  bool after_result = false;
  for (ChatMessage& message : messages) {
    const bool is_result = message.role == "tool";
    if (is_result) message = {"user", "<tool_response>\n" + message.content + "\n</tool_response>"};
    if (std::exchange(after_result, is_result) && message.role == "user") {
      turns.back().content += "\n" + message.content;
    } else {
      turns.push_back(std::move(message));
    }
  }
  messages = std::move(turns);
}

Status WriteToolsAsText(const ChatDialect& dialect, std::string_view tools_json,
                        std::vector<ChatMessage>& messages) {
  RW_ASSIGN_OR_RETURN(const Json tools, ParseJson(tools_json, "tools"));
  std::string text = "You can use these tools:\n";
  for (const Json& tool : tools) text += tool["function"].dump() + "\n";
  text.append("\n").append(kHowToCall);
  ChatMessage& first = messages.front();
  if (first.role == "system") {
    first.content += "\n\n" + text;
  } else if (dialect.renders_system) {
    messages.insert(messages.begin(), {"system", text});
  } else {
    first.content = text + "\n\n" + first.content;
  }
  return OkStatus();
}

// Harmony's template fails on a tool without one.
Status AddDescriptions(std::string& tools_json) {
  if (tools_json.empty()) return OkStatus();
  RW_ASSIGN_OR_RETURN(Json tools, ParseJson(tools_json, "tools"));
  for (Json& tool : tools) {
    Json& description = tool["function"]["description"];
    if (description.is_null()) description = "";
  }
  tools_json = tools.dump();
  return OkStatus();
}

}  // namespace

Status FitToDialect(const ChatDialect& dialect, std::vector<ChatMessage>& messages,
                    ChatOptions& options) {
  bool uses_tools = !options.tools_json.empty();
  for (size_t i = 0; i < messages.size(); ++i) {
    const StatusOr<bool> has_calls = FitMessage(dialect, messages[i]);
    if (!has_calls.ok()) return WithContext(has_calls.status(), fmt::format("messages[{}]", i));
    uses_tools = uses_tools || *has_calls;
  }
  if (!uses_tools) return OkStatus();
  if (dialect.embeds_results) return EmbedResults(messages);
  if (dialect.style == CallStyle::kHarmony) {
    RW_RETURN_IF_ERROR(AddDescriptions(options.tools_json));
    return SplitCalls(messages);  // the template renders only a message's first
  }
  if (dialect.renders_tools) return OkStatus();
  WriteResultsAsText(messages);
  if (options.tools_json.empty() || messages.empty()) return OkStatus();
  return WriteToolsAsText(dialect, std::exchange(options.tools_json, ""), messages);
}

Status SetThinkingVariables(const ChatDialect& dialect, std::optional<bool> enabled,
                            std::string_view effort, ChatOptions& options) {
  if (!enabled && effort.empty()) return OkStatus();
  constexpr std::string_view kWhat = "the template's variables";
  const std::string_view given = options.variables_json;
  RW_ASSIGN_OR_RETURN(Json variables, ParseJson(given.empty() ? "{}" : given, kWhat));
  if (!variables.is_object()) return InvalidArgument("{} must be a JSON object", kWhat);
  if (enabled) {
    variables["enable_thinking"] = *enabled;
    variables["thinking"] = *enabled;
  }
  if (effort.empty() && enabled == false && !variables.contains("reasoning_effort"))
    effort = "none";
  if (dialect.style == CallStyle::kHarmony && !effort.empty()) {
    const auto* known = std::ranges::find(kHarmonyEfforts, effort,
                                          &std::pair<std::string_view, std::string_view>::first);
    if (known == std::end(kHarmonyEfforts)) {
      return InvalidArgument(
          "the reasoning effort is \"{}\", but must be none, minimal, low, medium, high, xhigh or "
          "max",
          RepairUtf8(effort.substr(0, 40)));
    }
    variables["reasoning_effort"] = std::string(known->second);
  }
  options.variables_json = variables.dump();
  return OkStatus();
}

}  // namespace ropewalk
