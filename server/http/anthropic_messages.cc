// POST /v1/messages
#include <algorithm>
#include <utility>

#include "runtime/text/tools/tool_list.h"
#include "server/core/limits.h"
#include "server/http/api_error.h"
#include "server/http/block_writer.h"
#include "server/http/request_fields.h"
#include "server/http/tool_set.h"

namespace ropewalk::http {
namespace {

using Kind = Block::Kind;

std::string ReadResult(Json result, ToolSet& tools) {
  const Json content = result["content"];
  std::string text = content.is_array() ? "" : content.String();
  for (const Json block : content.is_array() ? content.Items(kMaxMessages) : std::vector<Json>()) {
    const bool refers = block.is_object() && block["type"].String() == "tool_reference";
    AppendPart(refers ? tools.Introduce(block["tool_name"].Required().String(), block)
                      : ReadTextPart(block),
               text);
  }
  const bool failed = result["is_error"].Bool().value_or(result["status"].String() == "failed");
  return failed ? "Error: " + text : text;
}

std::string ReadToolChange(bool adds, Json tool, ToolSet& tools) {
  const bool defines =
      tool["type"].Required().OneOf({"tool_reference", "tool_definition"}) == "tool_definition";
  std::string text;
  for (const std::string& name :
       defines ? tools.AddAnthropicTool(tool["definition"].Required(), /*in_history=*/true)
               : std::vector{tool["name"].Required().String()}) {
    if (!adds) tools.Withdraw(name);
    text += adds ? tools.Introduce(name, tool) : "You can no longer call the tool " + name + ".";
  }
  return text;
}

// Results of tools are turns of their own, and come before the rest of the user's message.
void ReadMessage(Json message, ToolSet& tools, std::vector<Turn>& turns) {
  Turn turn{message["role"].Required().OneOf({"user", "assistant", "system"})};
  const Json content = turn.role == "system" ? message["content"] : message["content"].Required();
  const size_t turns_before = turns.size();
  if (!content.is_array()) turn.text = content.String();
  for (const Json block : content.is_array() ? content.Items(kMaxMessages) : std::vector<Json>()) {
    const std::string type =
        block["type"].Required().OneOf({"text", "thinking", "redacted_thinking", "tool_use",
                                        "tool_result", "tool_addition", "tool_removal"});
    if (type == "text") {
      AppendPart(block["text"].Required().String(), turn.text);
    } else if (type == "thinking") {
      AppendPart(block["thinking"].String(), turn.reasoning);
    } else if (type == "tool_use") {
      turn.AddCall(block["id"].Required(), block["name"].Required().String(),
                   JsonText::Raw(block["input"].Required().ObjectText()));
    } else if (type == "tool_result") {
      turns.push_back({.role = "tool",
                       .text = ReadResult(block, tools),
                       .tool_call_id = block["tool_use_id"].Required().String()});
    } else if (type != "redacted_thinking") {
      AppendPart(ReadToolChange(type == "tool_addition", block["tool"].Required(), tools),
                 turn.text);
    }
  }
  const bool has_results = turns.size() > turns_before;
  if (turn.text.empty() && (has_results || turn.role == "system")) return;
  // Anthropic reads two messages in a row from the user as one.
  if (turn.role == "user" && !turns.empty() && turns.back().role == "user") {
    return AppendPart(turn.text, turns.back().text);
  }
  turns.push_back(std::move(turn));
}

// We show the history as it is sent, but for the reasoning that a template leaves out.
void RefuseEdits(Json management) {
  for (const Json edit : management["edits"].Items(kMaxMessages)) {
    if (!edit["type"].String().starts_with("clear_thinking")) edit.Fail("is not supported");
  }
}

ChatPrompt ReadMessagesChat(Json body, ToolSet& tools) {
  std::vector<Turn> turns;
  if (std::string system = ReadText(body["system"]); !system.empty()) {
    turns.push_back({"system", std::move(system)});
  }
  const std::vector<Json> messages = body["messages"].Required().Items(kMaxMessages);
  const auto after_users =
      std::ranges::find(messages.rbegin(), messages.rend(), "user", [](Json m) {
        return m["role"].String();
      }).base();
  Json effort = body["output_config"]["effort"];
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    effort = (*message)["output_config"]["effort"].Or(effort);
    const bool passing =
        (*message)["clear_at"].OneOf({"next_user_message", "never"}) == "next_user_message";
    if (!passing || message >= after_users) ReadMessage(*message, tools, turns);
  }
  ChatPrompt chat = MakeChat(turns, body);
  if (!turns.empty() && turns.back().role == "assistant") {
    chat.continue_final_message = true;
    chat.options.add_generation_prompt = false;
  }
  // Thinking is off unless it is asked for, since callers expect the text in the first block.
  const Json thinking = body["thinking"];
  if (thinking.given() ||
      !body["chat_template_kwargs"]["enable_thinking"].Or(body["enable_thinking"]).given()) {
    chat.thinking.enabled = thinking.given() && thinking["type"].Required().String() != "disabled";
  }
  if (const auto budget = thinking["budget_tokens"].Int()) chat.thinking.budget_tokens = budget;
  chat.thinking.effort = effort.String();
  return chat;
}

// Some clients drop thinking that has none. Nothing checks it when it comes back.
std::string Signature(const Block& block) {
  return block.content.empty() ? "" : CallIdFrom(block.content, /*length=*/32);
}

JsonText ContentBlock(const Block& block) {
  if (block.kind == Kind::kText) return Object({{"type", "text"}, {"text", block.content}});
  if (block.kind == Kind::kReasoning) {
    return Object(
        {{"type", "thinking"}, {"thinking", block.content}, {"signature", Signature(block)}});
  }
  return Object({{"type", "tool_use"},
                 {"id", block.call_id},
                 {"name", block.name},
                 {"input", ArgumentsObject(block)}});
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
    std::string stop = Event("content_block_stop", {{"index", block.index}});
    if (block.kind != Kind::kReasoning) return stop;
    const JsonText delta = Object({{"type", "signature_delta"}, {"signature", Signature(block)}});
    return Event("content_block_delta", {{"index", block.index}, {"delta", delta}}) + stop;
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
                          {"seed", header().seed},
                          {"warnings", Warnings(header())}}),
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
  for (const char* name : {"compaction", "container", "thread"}) RefuseField(body[name]);
  RefuseField(body["output_config"]["task_budget"]);
  RefuseEdits(body["context_management"]);
  GenerationRequest request = ReadCommonFields(body);
  ToolSet tools;
  for (const Json tool : body["tools"].Items(kMaxMessages)) tools.AddAnthropicTool(tool);
  tools.ReadAnthropicChoice(body["tool_choice"]);
  request.prompt = ReadMessagesChat(body, tools);
  std::move(tools).Finish(request);
  request.max_tokens = body["max_tokens"].Int();
  ReadOutputFormat(body["output_config"]["format"].Or(body["output_format"]), request);

  GenerationCall call{.stream = body["stream"].Bool().value_or(false),
                      .writer = std::make_unique<MessageWriter>()};
  call.requests.push_back(std::move(request));
  return call;
}

}  // namespace ropewalk::http
