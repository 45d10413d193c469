// POST /v1/chat/completions
#include <set>
#include <utility>

#include "server/openai/completion_writer.h"
#include "server/openai/input.h"
#include "server/openai/routes.h"
#include "server/rest/request_fields.h"

namespace ropewalk::server::openai {
namespace {

JsonText CallObject(const chat::ToolCallDelta& call, bool streamed) {
  const bool opens = !call.id.empty();
  return Object(
      {{"index", If(streamed, call.index)},
       {"id", If(opens, call.id)},
       {"type", If(opens, "function")},
       {"function", Object({{"name", If(opens, call.name)}, {"arguments", call.arguments}})}});
}

class ChatWriter final : public CompletionWriter {
 public:
  ChatWriter(JsonView body, bool with_logprobs)
      : CompletionWriter(body, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        with_logprobs_(with_logprobs) {}

 private:
  JsonText ChoiceMembers(size_t /*prompt*/, size_t index, const api::ChoicePiece& piece,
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
         If(calls, ArrayOf(piece.tool_calls,
                           [&](const auto& call) { return CallObject(call, streamed); }))},
    });
    return Object({{streamed ? "delta" : "message", message},
                   {"logprobs", with_logprobs_ ? Logprobs(piece) : nullptr}});
  }

  static JsonText Entry(const api::SpelledLogprob& token) {
    return Object({{"token", token.bytes},
                   {"logprob", Finite(token.logprob)},
                   {"bytes", ArrayOf(token.bytes, [](uint8_t byte) { return JsonText(byte); })}});
  }

  static JsonText Logprobs(const api::ChoicePiece& piece) {
    return Object({{"content", ArrayOf(piece.logprobs, [](const api::SpelledLogprob& token) {
                      return Merged(Entry(token),
                                    Object({{"top_logprobs", ArrayOf(token.top, Entry)}}));
                    })}});
  }

  const bool with_logprobs_;
  std::set<size_t> begun_;
};

}  // namespace

rest::GenerationCall ParseChatCompletion(JsonView body) {
  for (const char* name : {"audio", "functions", "function_call", "web_search_options"}) {
    rest::RefuseField(body[name]);
  }
  rest::RefuseField(body["modalities"], R"(["text"])");
  rest::RefuseField(body["echo"], "false");
  rest::RefuseField(body["add_special_tokens"], "false");

  api::GenerationRequest request = rest::ReadCommonFields(body);
  ReadChatInput(body, request);
  ReadVerbosity(body["verbosity"], request);
  request.max_tokens = rest::ReadTokenLimit(
      body["max_completion_tokens"].Or(body["max_tokens"]).Or(body["n_predict"]));
  request.n = body["n"].Int().value_or(1);
  request.top_logprobs = body["top_logprobs"].Int().value_or(0);
  request.logprobs = body["logprobs"].Bool().value_or(false) || request.top_logprobs > 0;
  rest::ReadOutputFormat(body["response_format"], request);

  rest::GenerationCall call{.stream = body["stream"].Bool().value_or(false),
                            .writer = std::make_unique<ChatWriter>(body, request.logprobs)};
  call.requests.push_back(std::move(request));
  return call;
}

}  // namespace ropewalk::server::openai
