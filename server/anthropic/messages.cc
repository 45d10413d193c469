#include "server/anthropic/messages.h"

#include <algorithm>
#include <utility>

#include "runtime/text/chat/chat.h"
#include "server/access/limits.h"
#include "server/rest/api_call.h"
#include "server/rest/block_writer.h"
#include "server/rest/request_fields.h"
#include "server/rest/tool_set.h"

namespace ropewalk::server::anthropic {
namespace {

using rest::ArrayOf, rest::JsonText, rest::Merged, rest::NullUnless, rest::Object;

using Kind = rest::Block::Kind;

// Returns its name, unless it is passed over.
std::optional<std::string> AddAnthropicTool(JsonView tool, rest::ToolSet& tools, bool in_history) {
  if (tools.PassOver(tool)) return std::nullopt;
  tool["type"].OneOf({"custom"});
  std::string description = tool["description"].String();
  if (const JsonView examples = tool["input_examples"]; !examples.Items().empty()) {
    rest::AppendPart("Examples of its arguments: " + examples.Text(), description);
  }
  std::string name = tool["name"].Required().String();
  tools.Add(tool, name, description, tool["input_schema"].Required().ObjectCopy(), in_history);
  return name;
}

chat::ToolChoice ReadAnthropicChoice(JsonView given) {
  using Mode = chat::ToolChoice::Mode;
  chat::ToolChoice choice;
  if (!given.given()) return choice;
  const std::string type = given["type"].Required().OneOf({"auto", "any", "tool", "none"});
  if (type == "any") choice.mode = Mode::kRequired;
  if (type == "none") choice.mode = Mode::kNone;
  if (type == "tool") choice = {Mode::kNamed, given["name"].Required().String()};
  choice.parallel = !given["disable_parallel_tool_use"].Bool().value_or(false);
  return choice;
}

chat::Content ReadResult(JsonView result, rest::ToolSet& tools) {
  const JsonView content = result["content"];
  chat::Content said = content.is_array() ? "" : content.String();
  for (const JsonView block :
       content.is_array() ? content.Items(access::kMaxMessages) : std::vector<JsonView>()) {
    const bool refers = block.is_object() && block["type"].String() == "tool_reference";
    said.Append(refers ? tools.Introduce(block["tool_name"].Required().String(), block)
                       : rest::ReadPart(block),
                rest::kBetweenParts);
  }
  const bool failed = result["is_error"].Bool().value_or(result["status"].String() == "failed");
  return chat::Content(failed ? "Error: " : "").Append(std::move(said));
}

std::string ReadToolChange(bool adds, JsonView tool, rest::ToolSet& tools) {
  const bool defines =
      tool["type"].Required().OneOf({"tool_reference", "tool_definition"}) == "tool_definition";
  const std::optional<std::string> name =
      defines ? AddAnthropicTool(tool["definition"].Required(), tools, /*in_history=*/true)
              : tool["name"].Required().String();
  if (!name) return "";
  if (adds) return tools.Introduce(*name, tool);
  tools.Withdraw(*name);
  return "You can no longer call the tool " + *name + ".";
}

// Results of tools are turns of their own, and come before the rest of the user's message.
void ReadMessage(JsonView message, rest::ToolSet& tools, std::vector<chat::ChatMessage>& turns) {
  chat::ChatMessage turn{message["role"].Required().OneOf({"user", "assistant", "system"})};
  const JsonView content =
      turn.role == "system" ? message["content"] : message["content"].Required();
  const size_t turns_before = turns.size();
  if (!content.is_array()) turn.content = content.String();
  for (const JsonView block :
       content.is_array() ? content.Items(access::kMaxMessages) : std::vector<JsonView>()) {
    const std::string type =
        block["type"].Required().OneOf({"text", "thinking", "redacted_thinking", "tool_use",
                                        "tool_result", "tool_addition", "tool_removal"});
    if (type == "text") {
      turn.content.Append(rest::ReadPart(block), rest::kBetweenParts);
    } else if (type == "thinking") {
      rest::AppendPart(block["thinking"].String(), turn.reasoning);
    } else if (type == "tool_use") {
      turn.calls.push_back({block["id"].Required().String(), block["name"].Required().String(),
                            block["input"].Required().ObjectText()});
    } else if (type == "tool_result") {
      turns.push_back({.role = "tool",
                       .content = ReadResult(block, tools),
                       .tool_call_id = block["tool_use_id"].Required().String()});
    } else if (type != "redacted_thinking") {
      turn.content.Append(ReadToolChange(type == "tool_addition", block["tool"].Required(), tools),
                          rest::kBetweenParts);
    }
  }
  const bool has_results = turns.size() > turns_before;
  if (turn.content.empty() && (has_results || turn.role == "system")) return;
  // Anthropic reads two messages in a row from the user as one.
  if (turn.role == "user" && !turns.empty() && turns.back().role == "user") {
    turns.back().content.Append(std::move(turn.content), rest::kBetweenParts);
  } else {
    turns.push_back(std::move(turn));
  }
}

// We show the history as it is sent, but for the reasoning that a template leaves out.
void RefuseEdits(JsonView management) {
  for (const JsonView edit : management["edits"].Items(access::kMaxMessages)) {
    if (!edit["type"].String().starts_with("clear_thinking")) edit.Fail("is not supported");
  }
}

api::ChatPrompt ReadMessagesChat(JsonView body, rest::ToolSet& tools) {
  std::vector<chat::ChatMessage> turns;
  if (chat::Content system = rest::ReadContent(body["system"]); !system.empty()) {
    turns.push_back({"system", std::move(system)});
  }
  const std::vector<JsonView> messages = body["messages"].Required().Items(access::kMaxMessages);
  const auto after_users =
      std::ranges::find(messages.rbegin(), messages.rend(), "user", [](JsonView m) {
        return m["role"].String();
      }).base();
  JsonView effort = body["output_config"]["effort"];
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    effort = (*message)["output_config"]["effort"].Or(effort);
    const bool passing =
        (*message)["clear_at"].OneOf({"next_user_message", "never"}) == "next_user_message";
    if (!passing || message >= after_users) ReadMessage(*message, tools, turns);
  }
  api::ChatPrompt chat = rest::MakeChat(std::move(turns), body);
  if (!chat.messages.empty() && chat.messages.back().role == "assistant") {
    chat.continue_final_message = true;
    chat.options.add_generation_prompt = false;
  }
  // Thinking is off unless it is asked for, since callers expect the text in the first block.
  const JsonView thinking = body["thinking"];
  if (thinking.given() ||
      !body["chat_template_kwargs"]["enable_thinking"].Or(body["enable_thinking"]).given()) {
    chat.thinking.enabled = thinking.given() && thinking["type"].Required().String() != "disabled";
  }
  if (const auto budget = thinking["budget_tokens"].Int()) chat.thinking.budget_tokens = budget;
  chat.thinking.effort = effort.String();
  return chat;
}

// Some clients drop thinking that has none. Nothing checks it when it comes back.
std::string Signature(const rest::Block& block) {
  return block.content.empty() ? "" : chat::CallIdFrom(block.content, /*length=*/32);
}

JsonText ContentBlock(const rest::Block& block) {
  if (block.kind == Kind::kText) return Object({{"type", "text"}, {"text", block.content}});
  if (block.kind == Kind::kReasoning) {
    return Object(
        {{"type", "thinking"}, {"thinking", block.content}, {"signature", Signature(block)}});
  }
  return Object({{"type", "tool_use"},
                 {"id", block.call_id},
                 {"name", block.name},
                 {"input", rest::ArgumentsObject(block)}});
}

// Anthropic counts cached tokens apart from the other input tokens.
JsonText MessageUsage(const api::TokenUsage& usage) {
  return Object({{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
                 {"cache_read_input_tokens", usage.cached_tokens},
                 {"cache_creation_input_tokens", 0},
                 {"output_tokens", usage.completion_tokens}});
}

std::string Event(std::string_view type, std::initializer_list<rest::JsonMember> members = {}) {
  return rest::ServerEvent(type, Merged(Object({{"type", type}}), Object(members)));
}

class MessageWriter final : public rest::BlockWriter {
 public:
  std::string ErrorEvents(const Status& error) override {
    return rest::ServerEvent("error", rest::ErrorBody(rest::Dialect::kAnthropic, error));
  }

 private:
  std::string Begin() override {
    return Event("message_start", {{"message", Finished({header().prompt_tokens})}});
  }

  std::string Open(const rest::Block& block) override {
    return Event("content_block_start",
                 {{"index", block.index}, {"content_block", ContentBlock(block)}});
  }

  std::string Fill(const rest::Block& block, const std::string& more) override {
    constexpr std::pair<const char*, const char*> kDeltas[] = {
        {"thinking_delta", "thinking"},
        {"text_delta", "text"},
        {"input_json_delta", "partial_json"}};
    const auto& [type, key] = kDeltas[static_cast<int>(block.kind)];
    return Event("content_block_delta",
                 {{"index", block.index}, {"delta", Object({{"type", type}, {key, more}})}});
  }

  std::string Close(const rest::Block& block) override {
    std::string stop = Event("content_block_stop", {{"index", block.index}});
    if (block.kind != Kind::kReasoning) return stop;
    const JsonText delta = Object({{"type", "signature_delta"}, {"signature", Signature(block)}});
    return Event("content_block_delta", {{"index", block.index}, {"delta", delta}}) + stop;
  }

  std::string End(const api::TokenUsage& usage) override {
    return Event("message_delta", {{"delta", Ending()}, {"usage", MessageUsage(usage)}}) +
           Event("message_stop");
  }

  JsonText Finished(const api::TokenUsage& usage) const override {
    return Merged(Object({{"id", id_},
                          {"type", "message"},
                          {"role", "assistant"},
                          {"model", header().model},
                          {"content", ArrayOf(blocks(), ContentBlock)},
                          {"usage", MessageUsage(usage)},
                          {"seed", header().seed},
                          {"warnings", rest::Warnings(header())}}),
                  Ending());
  }

  JsonText Ending() const {
    const bool by_string = finish_reason() == engine::FinishReason::kStop && !stop_string().empty();
    const char* reason = by_string ? "stop_sequence" : "end_turn";
    if (finish_reason() == engine::FinishReason::kLength) reason = "max_tokens";
    if (finish_reason() == engine::FinishReason::kToolCalls) reason = "tool_use";
    return Object({{"stop_reason", NullUnless(finish_reason().has_value(), reason)},
                   {"stop_sequence", NullUnless(by_string, stop_string())}});
  }

  const std::string id_ = rest::NewId("msg_");
};

}  // namespace

rest::GenerationCall ParseAnthropicMessage(JsonView body) {
  rest::RefuseField(body["mcp_servers"], "[]");
  for (const char* name : {"compaction", "container", "thread"}) rest::RefuseField(body[name]);
  rest::RefuseField(body["output_config"]["task_budget"]);
  RefuseEdits(body["context_management"]);
  api::GenerationRequest request = rest::ReadCommonFields(body);
  rest::ToolSet tools;
  for (const JsonView tool : body["tools"].Items(access::kMaxMessages))
    AddAnthropicTool(tool, tools, /*in_history=*/false);
  chat::ToolChoice choice = ReadAnthropicChoice(body["tool_choice"]);
  request.prompt = ReadMessagesChat(body, tools);
  std::move(tools).Finish(std::move(choice), request);
  request.max_tokens = body["max_tokens"].Int();
  rest::ReadOutputFormat(body["output_config"]["format"].Or(body["output_format"]), request);

  rest::GenerationCall call{.stream = body["stream"].Bool().value_or(false),
                            .writer = std::make_unique<MessageWriter>()};
  call.requests.push_back(std::move(request));
  return call;
}

}  // namespace ropewalk::server::anthropic
