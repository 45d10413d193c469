#include "server/rpc/messages.h"

#include <algorithm>
#include <utility>

#include "server/core/limits.h"
#include "server/generation/prompt.h"

namespace ropewalk {
namespace {

template <typename T>
std::vector<T> ToVector(const google::protobuf::RepeatedField<T>& field) {
  return {field.begin(), field.end()};
}

// One entry past a limit is enough to be refused, and millions of empty ones are costly to copy.
int EntriesToCopy(int entries, size_t limit) {
  return std::min(entries, static_cast<int>(limit) + 1);
}

ChatPrompt FromProto(const v1::Chat& message) {
  ChatPrompt chat;
  for (int i = 0; i < EntriesToCopy(message.messages_size(), kMaxMessages); ++i) {
    chat.messages.push_back({message.messages(i).role(), message.messages(i).content()});
  }
  if (message.has_add_generation_prompt()) {
    chat.options.add_generation_prompt = message.add_generation_prompt();
  }
  chat.options.variables_json = message.template_variables_json();
  return chat;
}

SamplingParams FromProto(const v1::Sampling& message) {
  SamplingParams sampling;
  if (message.has_temperature()) sampling.temperature = message.temperature();
  sampling.top_k = message.top_k();
  if (message.has_top_p()) sampling.top_p = message.top_p();
  sampling.min_p = message.min_p();
  if (message.has_repetition_penalty()) sampling.repetition_penalty = message.repetition_penalty();
  sampling.presence_penalty = message.presence_penalty();
  sampling.frequency_penalty = message.frequency_penalty();
  for (const auto& [id, bias] : message.logit_bias()) sampling.logit_bias.emplace_back(id, bias);
  // A map's order changes from run to run.
  std::ranges::sort(sampling.logit_bias, {}, &std::pair<TokenId, float>::first);
  return sampling;
}

void AddLogprobs(const std::vector<SpelledLogprob>& entries,
                 google::protobuf::RepeatedPtrField<v1::TokenLogprob>& field) {
  for (const SpelledLogprob& entry : entries) {
    v1::TokenLogprob& added = *field.Add();
    added.set_token_id(entry.id);
    added.set_token_bytes(entry.bytes);
    added.set_logprob(entry.logprob);
    AddLogprobs(entry.top, *added.mutable_top());
  }
}

}  // namespace

GenerationRequest FromProto(const v1::GenerateRequest& message) {
  GenerationRequest request;
  request.model = message.model();
  if (message.has_prompt()) request.prompt = message.prompt();
  if (message.has_token_ids()) request.prompt = ToVector(message.token_ids().ids());
  if (message.has_chat()) request.prompt = FromProto(message.chat());
  if (message.has_max_tokens()) request.max_tokens = message.max_tokens();
  request.sampling = FromProto(message.sampling());
  if (message.sampling().has_seed()) request.seed = message.sampling().seed();
  if (message.has_n()) request.n = message.n();
  request.stop.assign(message.stop().begin(),
                      message.stop().begin() + EntriesToCopy(message.stop_size(), kMaxStopStrings));
  request.stop_token_ids = ToVector(message.stop_token_ids());
  request.ignore_eos = message.ignore_eos();
  request.logprobs = message.logprobs();
  request.top_logprobs = message.top_logprobs();
  request.prompt_logprobs = message.prompt_logprobs();
  request.resume_token_ids = ToVector(message.resume_token_ids());
  request.fingerprint = message.fingerprint();
  request.priority = message.priority();
  return request;
}

v1::GenerateStreamResponse ToProto(const GenerationEvent& event) {
  v1::GenerateStreamResponse message;
  if (event.header) {
    message.set_model(event.header->model);
    message.set_fingerprint(event.header->fingerprint);
    message.set_seed(event.header->seed);
  }
  AddLogprobs(event.prompt_logprobs, *message.mutable_prompt_logprobs());
  for (const ChoicePiece& piece : event.choices) {
    v1::Choice& choice = *message.add_choices();
    choice.set_index(piece.index);
    choice.set_text(piece.text);
    choice.mutable_token_ids()->Add(piece.token_ids.begin(), piece.token_ids.end());
    AddLogprobs(piece.logprobs, *choice.mutable_logprobs());
    if (piece.finish_reason) {
      choice.set_finish_reason(piece.finish_reason == FinishReason::kStop
                                   ? v1::FINISH_REASON_STOP
                                   : v1::FINISH_REASON_LENGTH);
    }
  }
  if (event.usage) {
    message.mutable_usage()->set_prompt_tokens(event.usage->prompt_tokens);
    message.mutable_usage()->set_completion_tokens(event.usage->completion_tokens);
  }
  return message;
}

void Append(const v1::GenerateStreamResponse& piece, v1::GenerateResponse& whole) {
  if (piece.has_seed()) {
    whole.set_model(piece.model());
    whole.set_fingerprint(piece.fingerprint());
    whole.set_seed(piece.seed());
  }
  whole.mutable_prompt_logprobs()->MergeFrom(piece.prompt_logprobs());
  for (const v1::Choice& gained : piece.choices()) {
    while (whole.choices_size() <= gained.index()) whole.add_choices();
    v1::Choice& choice = *whole.mutable_choices(gained.index());
    choice.set_index(gained.index());
    choice.mutable_text()->append(gained.text());
    choice.mutable_token_ids()->MergeFrom(gained.token_ids());
    choice.mutable_logprobs()->MergeFrom(gained.logprobs());
    choice.set_finish_reason(gained.finish_reason());
  }
  if (piece.has_usage()) *whole.mutable_usage() = piece.usage();
}

StatusOr<v1::TokenizeResponse> Answer(const ServedModel& model,
                                      const v1::TokenizeRequest& request) {
  Prompt prompt;
  if (request.has_text()) prompt = request.text();
  if (request.has_chat()) prompt = FromProto(request.chat());
  EncodeOptions options;
  if (request.has_add_special_tokens()) options.add_special = request.add_special_tokens();
  if (request.has_parse_special_tokens()) options.parse_special = request.parse_special_tokens();
  RW_ASSIGN_OR_RETURN(const std::vector<TokenId> ids, EncodePrompt(model, prompt, options));

  v1::TokenizeResponse response;
  response.mutable_token_ids()->Add(ids.begin(), ids.end());
  if (request.with_token_bytes()) {
    RW_RETURN_IF_ERROR(CheckEntries("token_bytes", ids.size(), kMaxSpelledTokens));
    for (const TokenId id : ids) *response.add_token_bytes() = model.tokenizer->TokenBytes(id);
  }
  return response;
}

StatusOr<v1::DetokenizeResponse> Answer(const ServedModel& model,
                                        const v1::DetokenizeRequest& request) {
  const std::span<const TokenId> ids(request.token_ids().data(), request.token_ids_size());
  v1::DetokenizeResponse response;
  RW_ASSIGN_OR_RETURN(*response.mutable_text(),
                      DecodeTokens(model, ids, {.skip_special = request.skip_special_tokens()}));
  return response;
}

}  // namespace ropewalk
