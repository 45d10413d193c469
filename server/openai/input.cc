#include "server/openai/input.h"

#include <utility>

#include "server/access/limits.h"
#include "server/rest/json_text.h"
#include "server/rest/request_fields.h"
#include "server/rest/tool_set.h"

namespace ropewalk::server::openai {
namespace {

using Form = ToolOrigin::Form;

std::string InSpace(const std::string& space, const std::string& name) {
  return space.empty() ? name : space + "." + name;
}

// For a tool, or for a call that has a `name` and perhaps a `namespace`.
std::string FunctionName(JsonView call) {
  return InSpace(call["namespace"].String(), call["name"].Required().String());
}

// Of an entry of allowed_tools, or of a tool_choice that names one tool.
std::string ChosenName(JsonView choice) {
  if (choice["type"].OneOf({"function", "custom", rest::kSearchTool}) == rest::kSearchTool)
    return rest::kSearchTool;
  return FunctionName(choice["function"].Or(choice));
}

chat::ToolChoice ReadToolChoice(JsonView body, const ToolOrigins& origins) {
  using Mode = chat::ToolChoice::Mode;
  chat::ToolChoice choice{.parallel = body["parallel_tool_calls"].Bool().value_or(true)};
  JsonView mode = body["tool_choice"];
  if (mode.is_object() && mode["type"].String() != "allowed_tools") {
    choice.mode = Mode::kNamed;
    choice.name = ChosenName(mode);
    return choice;
  }
  if (mode.is_object()) {
    const JsonView allowed = mode["allowed_tools"].Or(mode);
    mode = allowed["mode"];
    choice.allowed.emplace();
    for (const JsonView tool : allowed["tools"].Required().Items(chat::kMaxTools)) {
      if (tool["type"].String() == "namespace") {
        const std::string space = tool["name"].Required().String();
        for (const auto& [name, origin] : origins) {
          if (origin.space == space) choice.allowed->insert(name);
        }
      } else if (!rest::IsHosted(tool) || origins.contains(tool["type"].String())) {
        choice.allowed->insert(ChosenName(tool));
      }
    }
  }
  const std::string word = mode.OneOf({"auto", "none", "required"});
  choice.mode = word == "none" ? Mode::kNone : word == "required" ? Mode::kRequired : Mode::kAuto;
  return choice;
}

std::string ReadRole(JsonView role) {
  const std::string name = role.Required().String();
  return name == "developer" ? "system" : name;
}

void ReadEffort(JsonView effort, api::ChatPrompt& chat) {
  chat.thinking.effort = effort.String();
  if (effort.given()) chat.thinking.enabled = chat.thinking.effort != "none";
}

chat::ChatMessage ReadChatMessage(JsonView message) {
  chat::ChatMessage turn{
      .role = ReadRole(message["role"]),
      .content = rest::ReadContent(message["content"]),
      .reasoning = message["reasoning_content"].Or(message["reasoning"]).String(),
      .name = message["name"].String(),
      .tool_call_id = message["tool_call_id"].String()};
  rest::RefuseField(message["function_call"]);
  rest::RefuseField(message["audio"]);
  rest::RefuseField(message["images"], "[]");
  for (const JsonView call : message["tool_calls"].Items(access::kMaxMessages)) {
    const JsonView function = call["function"].Required();
    const JsonView arguments = function["arguments"];
    const bool is_text = arguments.is_string() || !arguments.given();
    turn.calls.push_back({call["id"].String(), function["name"].Required().String(),
                          is_text                 ? arguments.String()
                          : arguments.is_object() ? arguments.ObjectText()
                                                  : arguments.Text()});
  }
  return turn;
}

// The items and the tools of a request to /v1/responses.
struct ResponsesInput {
  JsonDocument CustomParameters(JsonView format, const std::string& name) {
    const bool has_grammar = format["type"].OneOf({"text", "grammar"}) == "grammar";
    const std::string syntax =
        has_grammar ? format["syntax"].Required().OneOf({"lark", "regex"}) : "";
    const std::string definition = has_grammar ? format["definition"].Required().String() : "";
    if (syntax == "lark") {
      tools.Warn(fmt::format("the Lark grammar of the tool \"{}\" is shown, and not enforced",
                             Excerpt(name)));
    }
    const JsonText input =
        Object({{"type", "string"},
                {"description",
                 has_grammar ? fmt::format("Text under this {} grammar:\n{}", syntax, definition)
                             : "Free text"},
                {"pattern", If(syntax == "regex", "^(?:" + definition + ")$")}});
    return JsonDocument(Object({{"type", "object"},
                                {"properties", Object({{kCustomInput, input}})},
                                {"required", Array({kCustomInput})}})
                            .text());
  }

  std::string AddInSpace(JsonView tool, const std::string& space, std::string about,
                         bool in_history) {
    const std::string type =
        tool["type"].Required().OneOf({"function", "custom", rest::kSearchTool});
    ToolOrigin origin{Form::kSearch, rest::kSearchTool, space};
    if (type != rest::kSearchTool) {
      origin = {type == "custom" ? Form::kCustom : Form::kFunction,
                tool["name"].Required().String(), space};
    }
    rest::AppendPart(tool["description"].String(), about);
    std::string name = InSpace(space, origin.name);
    JsonDocument parameters = origin.form == Form::kCustom
                                  ? CustomParameters(tool["format"], origin.name)
                                  : tool["parameters"].ObjectCopy();
    if (tools.Add(tool, name, about, std::move(parameters), in_history)) origins[name] = origin;
    return name;
  }

  // Returns the names that it added.
  std::vector<std::string> AddTool(JsonView tool, bool in_history) {
    if (tools.PassOver(tool)) return {};
    if (tool["type"].String() != "namespace") return {AddInSpace(tool, "", "", in_history)};
    const std::string space = tool["name"].Required().String();
    if (space.size() >= chat::kMaxToolNameLength) {
      tool["name"].Fail(
          fmt::format("must be shorter than {} characters", chat::kMaxToolNameLength));
      return {};
    }
    std::string about = tool["description"].String();  // told once, with the first tool
    std::vector<std::string> names;
    for (const JsonView inner : tool["tools"].Required().Items(chat::kMaxTools)) {
      names.push_back(AddInSpace(inner, space, std::exchange(about, ""), in_history));
    }
    return names;
  }

  std::string IntroduceTools(JsonView list) {
    std::string text;
    for (const JsonView tool : list.Required().Items(chat::kMaxTools)) {
      for (const std::string& name : AddTool(tool, /*in_history=*/true))
        rest::AppendPart(tools.Introduce(name, tool), text);
    }
    return text;
  }

  // A template wants an assistant's reasoning, text and calls in one turn.
  void AddItem(JsonView item) {
    const std::string type = item["type"].OneOf(
        {"message", "reasoning", "function_call", "function_call_output", "custom_tool_call",
         "custom_tool_call_output", "tool_search_call", "tool_search_output", "additional_tools"});
    if (type.ends_with("_output")) {
      turns.push_back({.role = "tool",
                       .content = type == "tool_search_output"
                                      ? IntroduceTools(item["tools"])
                                      : rest::ReadContent(item["output"].Required()),
                       .tool_call_id = item["call_id"].Required().String()});
      return;
    }
    const bool message = type.empty() || type == "message";
    const std::string role =
        message || type == "additional_tools" ? ReadRole(item["role"]) : "assistant";
    const bool joins = !turns.empty() && turns.back().role == role && role != "user";
    chat::ChatMessage& turn = joins ? turns.back() : turns.emplace_back(chat::ChatMessage{role});
    if (message) {
      turn.content.Append(rest::ReadContent(item["content"].Required()), rest::kBetweenParts);
    } else if (type == "additional_tools") {
      turn.content.Append(IntroduceTools(item["tools"]), rest::kBetweenParts);
    } else if (type == "reasoning") {
      rest::AppendPart(rest::ReadContent(item["content"].Or(item["summary"])).Text(),
                       turn.reasoning);
    } else {
      turn.calls.push_back(ReadCall(item, type));
    }
  }

  static chat::ToolCall ReadCall(JsonView item, const std::string& type) {
    const std::string id = item["call_id"].Required().String();
    if (type == "tool_search_call")
      return {id, rest::kSearchTool, item["arguments"].Required().Text()};
    if (type == "function_call")
      return {id, FunctionName(item), item["arguments"].Required().String()};
    return {id, FunctionName(item),
            Object({{kCustomInput, item["input"].Required().String()}}).text()};
  }

  rest::ToolSet tools;
  ToolOrigins origins;
  std::vector<chat::ChatMessage> turns;
};

}  // namespace

void ReadChatInput(JsonView body, api::GenerationRequest& request) {
  std::vector<chat::ChatMessage> turns;
  for (const JsonView message : body["messages"].Required().Items(access::kMaxMessages))
    turns.push_back(ReadChatMessage(message));
  auto& chat = request.prompt.emplace<api::ChatPrompt>(rest::MakeChat(std::move(turns), body));
  ReadEffort(body["reasoning_effort"].Or(body["reasoning"]["effort"]), chat);
  rest::ToolSet tools;
  ToolOrigins origins;
  for (const JsonView tool : body["tools"].Items(access::kMaxMessages)) {
    tool["type"].OneOf({"function"});
    const JsonView function = tool["function"].Required();
    const std::string name = function["name"].Required().String();
    const std::string description = function["description"].String();
    if (tools.Add(function, name, description, function["parameters"].ObjectCopy()))
      origins[name] = {.name = name};
  }
  std::move(tools).Finish(ReadToolChoice(body, origins), request);
}

ToolOrigins ReadResponsesInput(JsonView body, api::GenerationRequest& request) {
  ResponsesInput read;
  for (const JsonView tool : body["tools"].Items(access::kMaxMessages))
    read.AddTool(tool, /*in_history=*/false);
  if (body["instructions"].given()) read.turns.push_back({"system", body["instructions"].String()});
  if (const JsonView input = body["input"].Required(); input.is_string()) {
    read.turns.push_back({"user", input.String()});
  } else {
    for (const JsonView item : input.Items(access::kMaxMessages)) read.AddItem(item);
  }
  auto& chat = request.prompt.emplace<api::ChatPrompt>(rest::MakeChat(std::move(read.turns), body));
  ReadEffort(body["reasoning"]["effort"], chat);
  std::move(read.tools).Finish(ReadToolChoice(body, read.origins), request);
  return std::move(read.origins);
}

std::vector<api::TextOrTokens> ReadInputs(JsonView inputs, size_t max_inputs) {
  if (inputs.Required().is_string()) return {inputs.String()};
  const std::vector<JsonView> items = inputs.Items(rest::kMaxInputTokens);
  if (items.empty()) inputs.Fail("is empty");
  if (items.empty() || items[0].is_number())
    return {api::TextOrTokens(rest::ReadTokenIds(inputs, rest::kMaxInputTokens))};
  std::vector<api::TextOrTokens> read;
  for (const JsonView item : inputs.Items(max_inputs)) {
    read.push_back(item.is_array()
                       ? api::TextOrTokens(rest::ReadTokenIds(item, rest::kMaxInputTokens))
                       : api::TextOrTokens(item.Required().String()));
  }
  return read;
}

void ReadVerbosity(JsonView verbosity, api::GenerationRequest& request) {
  if (verbosity.given() && verbosity.OneOf({"low", "medium", "high"}) != "medium") {
    request.warnings.emplace_back("verbosity is passed over; ask for a length in the prompt");
  }
}

}  // namespace ropewalk::server::openai
