// POST /v1/messages
#include <utility>

#include "server/core/limits.h"
#include "server/http/api_error.h"
#include "server/http/block_writer.h"
#include "server/http/request_fields.h"

namespace ropewalk::http {
namespace {

using Kind = Block::Kind;

// Results of tools are turns of their own, and come before the rest of the user's message.
void ReadMessage(Json message, std::vector<Turn>& turns) {
  Turn turn{message["role"].Required().OneOf({"user", "assistant", "system"})};
  const Json content = message["content"].Required();
  const size_t turns_before = turns.size();
  if (!content.is_array()) turn.text = content.String();
  for (const Json block : content.is_array() ? content.Items(kMaxMessages) : std::vector<Json>()) {
    const std::string type = block["type"].Required().OneOf(
        {"text", "thinking", "redacted_thinking", "tool_use", "tool_result"});
    if (type == "text") {
      AppendPart(block["text"].Required().String(), turn.text);
    } else if (type == "thinking") {
      AppendPart(block["thinking"].String(), turn.reasoning);
    } else if (type == "tool_use") {
      turn.AddCall(block["id"].Required(), block["name"],
                   JsonText::Raw(block["input"].Required().ObjectText()));
    } else if (type == "tool_result") {
      turns.push_back({.role = "tool",
                       .text = ReadText(block["content"]),
                       .tool_call_id = block["tool_use_id"].Required().String()});
    }
  }
  const bool has_results = turns.size() > turns_before;
  if (has_results && turn.text.empty()) return;
  // Anthropic reads two messages in a row from the user as one; many templates refuse them.
  if (turn.role == "user" && !turns.empty() && turns.back().role == "user") {
    return AppendPart(turn.text, turns.back().text);
  }
  turns.push_back(std::move(turn));
}

ToolChoice ReadToolChoice(Json given) {
  using Mode = ToolChoice::Mode;
  ToolChoice choice;
  if (!given.given()) return choice;
  const std::string type = given["type"].Required().OneOf({"auto", "any", "tool", "none"});
  if (type == "any") choice.mode = Mode::kRequired;
  if (type == "none") choice.mode = Mode::kNone;
  if (type == "tool") choice = {Mode::kNamed, given["name"].Required().String()};
  choice.parallel = !given["disable_parallel_tool_use"].Bool().value_or(false);
  return choice;
}

ChatPrompt ReadMessagesChat(Json body) {
  std::vector<Turn> turns;
  if (std::string system = ReadText(body["system"]); !system.empty()) {
    turns.push_back({"system", std::move(system)});
  }
  for (const Json message : body["messages"].Required().Items(kMaxMessages)) {
    ReadMessage(message, turns);
  }
  ChatPrompt chat = MakeChat(turns, body);
  if (!turns.empty() && turns.back().role == "assistant") {
    chat.continue_final_message = true;
    chat.options.add_generation_prompt = false;
  }
  std::vector<JsonText> tools;
  for (const Json tool : body["tools"].Items(kMaxMessages)) {
    tool["type"].OneOf({"custom"});
    tools.push_back(ToolDefinition(tool, tool["input_schema"].Required()));
  }
  SetTools(tools, chat);
  chat.tool_choice = ReadToolChoice(body["tool_choice"]);

  // Thinking is off unless it is asked for, since callers expect the text in the first block.
  const Json thinking = body["thinking"];
  if (thinking.given() || !body["chat_template_kwargs"]["enable_thinking"].given()) {
    chat.thinking.enabled = thinking.given() && thinking["type"].Required().String() != "disabled";
  }
  if (const auto budget = thinking["budget_tokens"].Int()) chat.thinking.budget_tokens = budget;
  chat.thinking.effort = body["output_config"]["effort"].String();
  return chat;
}

// Arguments that were cut short are no object, and the field must hold one.
JsonText CallInput(const std::string& arguments) {
  JsonDocument document(arguments);
  return document.root().is_object() ? JsonText::Raw(document.root().Text()) : Object();
}

JsonText ContentBlock(const Block& block) {
  if (block.kind == Kind::kText) return Object({{"type", "text"}, {"text", block.content}});
  if (block.kind == Kind::kReasoning) {
    return Object({{"type", "thinking"}, {"thinking", block.content}, {"signature", ""}});
  }
  return Object({{"type", "tool_use"},
                 {"id", block.call_id},
                 {"name", block.name},
                 {"input", CallInput(block.content)}});
}

// Anthropic counts cached tokens apart from the other input tokens.
JsonText MessageUsage(const TokenUsage& usage) {
  return Object({{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
                 {"cache_read_input_tokens", usage.cached_tokens},
                 {"cache_creation_input_tokens", 0},
                 {"output_tokens", usage.completion_tokens}});
}

std::string Event(std::string_view type, std::initializer_list<JsonMember> members = {}) {
  return ServerEvent(type, Merged(Object({{"type", type}}), Object(members)));
}

class MessageWriter final : public BlockWriter {
 public:
  std::string ErrorEvents(const Status& error) override {
    return ServerEvent("error", ErrorBody(Dialect::kAnthropic, error));
  }

 private:
  std::string Begin() override {
    return Event("message_start", {{"message", Finished({header().prompt_tokens})}});
  }

  std::string Open(const Block& block) override {
    return Event("content_block_start",
                 {{"index", block.index}, {"content_block", ContentBlock(block)}});
  }

  std::string Fill(const Block& block, const std::string& more) override {
    constexpr std::pair<const char*, const char*> kDeltas[] = {
        {"thinking_delta", "thinking"},
        {"text_delta", "text"},
        {"input_json_delta", "partial_json"}};
    const auto& [type, key] = kDeltas[static_cast<int>(block.kind)];
    return Event("content_block_delta",
                 {{"index", block.index}, {"delta", Object({{"type", type}, {key, more}})}});
  }

  std::string Close(const Block& block) override {
    return Event("content_block_stop", {{"index", block.index}});
  }

  std::string End(const TokenUsage& usage) override {
    return Event("message_delta", {{"delta", Ending()}, {"usage", MessageUsage(usage)}}) +
           Event("message_stop");
  }

  JsonText Finished(const TokenUsage& usage) const override {
    return Merged(Object({{"id", id_},
                          {"type", "message"},
                          {"role", "assistant"},
                          {"model", header().model},
                          {"content", ArrayOf(blocks(), ContentBlock)},
                          {"usage", MessageUsage(usage)},
                          {"seed", header().seed}}),
                  Ending());
  }

  JsonText Ending() const {
    const bool by_string = finish_reason() == FinishReason::kStop && !stop_string().empty();
    const char* reason = by_string ? "stop_sequence" : "end_turn";
    if (finish_reason() == FinishReason::kLength) reason = "max_tokens";
    if (finish_reason() == FinishReason::kToolCalls) reason = "tool_use";
    return Object({{"stop_reason", NullUnless(finish_reason().has_value(), reason)},
                   {"stop_sequence", NullUnless(by_string, stop_string())}});
  }

  const std::string id_ = NewId("msg_");
};

}  // namespace

GenerationCall ParseAnthropicMessage(Json body) {
  RefuseField(body["mcp_servers"], "[]");
  GenerationRequest request = ReadCommonFields(body);
  request.prompt = ReadMessagesChat(body);
  request.max_tokens = body["max_tokens"].Int();
  ReadOutputFormat(body["output_config"]["format"].Or(body["output_format"]), request);

  GenerationCall call{.stream = body["stream"].Bool().value_or(false),
                      .writer = std::make_unique<MessageWriter>()};
  call.requests.push_back(std::move(request));
  return call;
}

}  // namespace ropewalk::http
