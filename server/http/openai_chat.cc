// POST /v1/chat/completions
#include <set>
#include <utility>

#include "server/core/limits.h"
#include "server/http/completion_writer.h"
#include "server/http/request_fields.h"
#include "server/http/tool_set.h"

namespace ropewalk::http {
namespace {

Turn ReadTurn(Json message) {
  Turn turn{.role = ReadRole(message["role"]),
            .text = ReadText(message["content"]),
            .reasoning = message["reasoning_content"].Or(message["reasoning"]).String(),
            .name = message["name"].String(),
            .tool_call_id = message["tool_call_id"].String()};
  RefuseField(message["function_call"]);
  RefuseField(message["audio"]);
  RefuseField(message["images"], "[]");
  for (const Json call : message["tool_calls"].Items(kMaxMessages)) {
    const Json function = call["function"].Required();
    const Json arguments = function["arguments"];
    turn.AddCall(call["id"], function["name"].Required().String(),
                 arguments.given() ? JsonText::Raw(arguments.Text()) : Object());
  }
  return turn;
}

ChatPrompt ReadChat(Json body) {
  std::vector<Turn> turns;
  for (const Json message : body["messages"].Required().Items(kMaxMessages)) {
    turns.push_back(ReadTurn(message));
  }
  ChatPrompt chat = MakeChat(turns, body);
  ReadEffort(body["reasoning_effort"].Or(body["reasoning"]["effort"]), chat);
  return chat;
}

JsonText ToolCall(const ToolCallDelta& call, bool streamed) {
  const bool opens = !call.id.empty();
  return Object(
      {{"index", If(streamed, call.index)},
       {"id", If(opens, call.id)},
       {"type", If(opens, "function")},
       {"function", Object({{"name", If(opens, call.name)}, {"arguments", call.arguments}})}});
}

class ChatWriter final : public CompletionWriter {
 public:
  ChatWriter(Json body, bool with_logprobs)
      : CompletionWriter(body, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        with_logprobs_(with_logprobs) {}

 private:
  JsonText ChoiceMembers(size_t /*prompt*/, size_t index, const ChoicePiece& piece,
                         bool streamed) override {
    const bool first = begun_.insert(index).second;
    const bool calls = !piece.tool_calls.empty();
    const bool reasons = !piece.reasoning.empty();
    const JsonText message = Object({
        {"role", If(first, "assistant")},
        {"content", streamed ? If(!piece.text.empty() || !(calls || reasons), piece.text)
                             : NullUnless(!piece.text.empty() || !calls, piece.text)},
        // The first is llama-server's name, and the second vLLM's.
        {"reasoning_content", If(reasons, piece.reasoning)},
        {"reasoning", If(reasons, piece.reasoning)},
        {"tool_calls",
         If(calls,
            ArrayOf(piece.tool_calls, [&](const auto& call) { return ToolCall(call, streamed); }))},
    });
    return Object({{streamed ? "delta" : "message", message},
                   {"logprobs", with_logprobs_ ? Logprobs(piece) : nullptr}});
  }

  static JsonText Entry(const SpelledLogprob& token) {
    return Object({{"token", token.bytes},
                   {"logprob", Finite(token.logprob)},
                   {"bytes", ArrayOf(token.bytes, [](uint8_t byte) { return JsonText(byte); })}});
  }

  static JsonText Logprobs(const ChoicePiece& piece) {
    return Object({{"content", ArrayOf(piece.logprobs, [](const SpelledLogprob& token) {
                      return Merged(Entry(token),
                                    Object({{"top_logprobs", ArrayOf(token.top, Entry)}}));
                    })}});
  }

  const bool with_logprobs_;
  std::set<size_t> begun_;
};

}  // namespace

GenerationCall ParseChatCompletion(Json body) {
  for (const char* name : {"audio", "functions", "function_call", "web_search_options"}) {
    RefuseField(body[name]);
  }
  RefuseField(body["modalities"], R"(["text"])");
  RefuseField(body["echo"], "false");
  RefuseField(body["add_special_tokens"], "false");

  GenerationRequest request = ReadCommonFields(body);
  request.prompt = ReadChat(body);
  ToolSet tools;
  for (const Json tool : body["tools"].Items(kMaxMessages)) tools.AddChatTool(tool);
  tools.ReadOpenAiChoice(body);
  std::move(tools).Finish(request);
  ReadVerbosity(body["verbosity"], request);
  request.max_tokens =
      ReadTokenLimit(body["max_completion_tokens"].Or(body["max_tokens"]).Or(body["n_predict"]));
  request.n = body["n"].Int().value_or(1);
  request.top_logprobs = body["top_logprobs"].Int().value_or(0);
  request.logprobs = body["logprobs"].Bool().value_or(false) || request.top_logprobs > 0;
  ReadOutputFormat(body["response_format"], request);

  GenerationCall call{.stream = body["stream"].Bool().value_or(false),
                      .writer = std::make_unique<ChatWriter>(body, request.logprobs)};
  call.requests.push_back(std::move(request));
  return call;
}

}  // namespace ropewalk::http
