#include "server/openai/completion_writer.h"

#include <algorithm>
#include <utility>

#include "server/rest/api_call.h"

namespace ropewalk::server::openai {
namespace {

constexpr std::string_view kDone = "data: [DONE]\n\n";

JsonText FinishReasonName(std::optional<engine::FinishReason> reason) {
  if (!reason) return nullptr;
  if (reason == engine::FinishReason::kToolCalls) return "tool_calls";
  return reason == engine::FinishReason::kLength ? "length" : "stop";
}

JsonText UsageObject(const api::TokenUsage& usage) {
  return Object({
      {"prompt_tokens", usage.prompt_tokens},
      {"completion_tokens", usage.completion_tokens},
      {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
      {"prompt_tokens_details", Object({{"cached_tokens", usage.cached_tokens}})},
      {"completion_tokens_details", Object({{"reasoning_tokens", usage.reasoning_tokens}})},
      {"dropped_tokens", If(usage.dropped_tokens > 0, usage.dropped_tokens)},
  });
}

}  // namespace

CompletionWriter::CompletionWriter(JsonView body, const Names& names)
    : names_(names),
      id_(rest::NewId(names.id_prefix)),
      choices_per_prompt_(body["n"].Int().value_or(1)),
      streams_usage_(body["stream_options"]["include_usage"].Bool().value_or(false)),
      with_token_ids_(body["return_token_ids"].Bool().value_or(false)) {}

float CompletionWriter::Finite(float logprob) { return std::max(logprob, api::kLeastJsonLogprob); }

std::string CompletionWriter::Events(size_t prompt, const api::GenerationEvent& event) {
  if (event.header) header_ = *event.header;
  AddPromptLogprobs(prompt, event.prompt_logprobs);
  std::string events;
  // Many clients read only the first choice of a chunk.
  const auto write = [&](const api::ChoicePiece& piece) {
    events += rest::ServerEvent("", Envelope(names_.chunk, Array({Choice(prompt, piece, true)}),
                                             If(streams_usage_, nullptr)));
    header_.warnings.clear();
  };
  for (api::ChoicePiece piece : event.choices) {
    const bool says = !piece.text.empty() || !piece.reasoning.empty() || !piece.tool_calls.empty();
    // Some stop reading at a finish reason, as OpenAI's chunk that has one is otherwise empty.
    const api::ChoicePiece ending{
        .index = piece.index,
        .finish_reason = says ? std::exchange(piece.finish_reason, {}) : std::nullopt,
        .stop_string = says ? std::exchange(piece.stop_string, {}) : ""};
    write(piece);
    if (ending.finish_reason) write(ending);
  }
  return events;
}

std::string CompletionWriter::LastEvents(const api::TokenUsage& usage) {
  if (!streams_usage_) return std::string(kDone);
  return rest::ServerEvent("", Envelope(names_.chunk, Array(), UsageObject(usage))).append(kDone);
}

std::string CompletionWriter::ErrorEvents(const Status& error) {
  return rest::ServerEvent("", rest::ErrorBody(rest::Dialect::kOpenAi, error)).append(kDone);
}

JsonText CompletionWriter::Whole(std::span<const api::GenerationEvent> answers,
                                 const api::TokenUsage& usage) {
  header_ = *answers[0].header;
  std::vector<JsonText> choices;
  for (size_t prompt = 0; prompt < answers.size(); ++prompt) {
    AddPromptLogprobs(prompt, answers[prompt].prompt_logprobs);
    for (const api::ChoicePiece& choice : answers[prompt].choices) {
      choices.push_back(Choice(prompt, choice, false));
    }
  }
  return Envelope(names_.whole, choices, UsageObject(usage));
}

JsonText CompletionWriter::Choice(size_t prompt, const api::ChoicePiece& piece, bool streamed) {
  const size_t index = prompt * choices_per_prompt_ + piece.index;
  return Merged(Merged(Object({{"index", index}}), ChoiceMembers(prompt, index, piece, streamed)),
                Object({{"finish_reason", FinishReasonName(piece.finish_reason)},
                        {"stop_reason", If(!piece.stop_string.empty(), piece.stop_string)},
                        {"token_ids", with_token_ids_ ? ArrayOf(piece.token_ids) : JsonText()}}));
}

JsonText CompletionWriter::Envelope(std::string_view object, const JsonText& choices,
                                    const JsonText& usage) const {
  return Object({{"id", id_},
                 {"object", object},
                 {"created", created_},
                 {"model", header_.model},
                 {"system_fingerprint", header_.fingerprint},
                 {"seed", header_.seed},
                 {"warnings", rest::Warnings(header_)},
                 {"choices", choices},
                 {"usage", usage}});
}

}  // namespace ropewalk::server::openai
