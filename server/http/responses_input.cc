#include "server/http/responses_input.h"

#include <string>
#include <utility>
#include <vector>

#include "server/core/limits.h"
#include "server/http/request_fields.h"

namespace ropewalk::http {
namespace {

std::string ReadNewTools(Json list, ToolSet& tools) {
  std::string text;
  for (const Json tool : list.Required().Items(kMaxTools)) {
    for (const std::string& name : tools.AddResponsesTool(tool, /*in_history=*/true)) {
      AppendPart(tools.Introduce(name, tool), text);
    }
  }
  return text;
}

// A template wants an assistant's reasoning, text and calls in one turn.
void ReadItem(Json item, ToolSet& tools, std::vector<Turn>& turns) {
  const std::string type = item["type"].OneOf(
      {"message", "reasoning", "function_call", "function_call_output", "custom_tool_call",
       "custom_tool_call_output", "tool_search_call", "tool_search_output", "additional_tools"});
  if (type.ends_with("_output")) {
    turns.push_back({.role = "tool",
                     .text = type == "tool_search_output" ? ReadNewTools(item["tools"], tools)
                                                          : ReadText(item["output"].Required()),
                     .tool_call_id = item["call_id"].Required().String()});
    return;
  }
  const bool message = type.empty() || type == "message";
  const std::string role =
      message || type == "additional_tools" ? ReadRole(item["role"]) : "assistant";
  const bool joins = !turns.empty() && turns.back().role == role && role != "user";
  Turn& turn = joins ? turns.back() : turns.emplace_back(Turn{role});
  if (message) {
    AppendPart(ReadText(item["content"].Required()), turn.text);
  } else if (type == "additional_tools") {
    AppendPart(ReadNewTools(item["tools"], tools), turn.text);
  } else if (type == "reasoning") {
    AppendPart(ReadText(item["content"].Or(item["summary"])), turn.reasoning);
  } else if (type == "tool_search_call") {
    turn.AddCall(item["call_id"].Required(), kSearchTool, item["arguments"].Required().Text());
  } else if (type == "custom_tool_call") {
    turn.AddCall(item["call_id"].Required(), FunctionName(item),
                 Object({{kCustomInput, item["input"].Required().String()}}));
  } else {
    turn.AddCall(item["call_id"].Required(), FunctionName(item),
                 item["arguments"].Required().String());
  }
}

}  // namespace

ToolOrigins ReadResponsesInput(Json body, GenerationRequest& request) {
  ToolSet tools;
  for (const Json tool : body["tools"].Items(kMaxMessages)) tools.AddResponsesTool(tool);
  std::vector<Turn> turns;
  if (body["instructions"].given()) turns.push_back({"system", body["instructions"].String()});
  if (const Json input = body["input"].Required(); input.is_string()) {
    turns.push_back({"user", input.String()});
  } else {
    for (const Json item : input.Items(kMaxMessages)) ReadItem(item, tools, turns);
  }
  ChatPrompt chat = MakeChat(turns, body);
  ReadEffort(body["reasoning"]["effort"], chat);
  request.prompt = std::move(chat);
  tools.ReadOpenAiChoice(body);
  return std::move(tools).Finish(request);
}

}  // namespace ropewalk::http
