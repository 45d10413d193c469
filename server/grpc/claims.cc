// Reads what Verify is given: a request, and an answer in any of its forms.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <utility>

#include "base/scratch.h"
#include "server/grpc/messages.h"
#include "server/openai/routes.h"
#include "server/rest/request_fields.h"

namespace ropewalk::server::rpc {
namespace {

// A claimed token, its replayed twin, and a log-probability for each, in lists with room to grow.
constexpr int64_t kClaimedTokenBytes = 256;

std::optional<engine::FinishReason> ReasonOf(v1::FinishReason reason) {
  if (reason == v1::FINISH_REASON_STOP) return engine::FinishReason::kStop;
  if (reason == v1::FINISH_REASON_LENGTH) return engine::FinishReason::kLength;
  if (reason == v1::FINISH_REASON_TOOL_CALLS) return engine::FinishReason::kToolCalls;
  return std::nullopt;
}

StatusOr<api::Claim> ClaimOf(const v1::GenerateResponse& answer, const access::CallMemory& memory) {
  RW_RETURN_IF_ERROR(access::CheckEntries("choices", answer.choices_size(), access::kMaxChoices));
  api::Claim claim = {.seed = answer.seed(), .fingerprint = answer.fingerprint()};
  for (const v1::Choice& choice : answer.choices()) {
    const int tokens = std::max(choice.token_ids_size(), choice.logprobs_size());
    RW_RETURN_IF_ERROR(access::CheckEntries("token_ids", tokens, rest::kMaxInputTokens));
    RW_RETURN_IF_ERROR(memory.Hold(tokens * kClaimedTokenBytes));
    api::ChoicePiece& piece = claim.choices.emplace_back(
        api::ChoicePiece{.index = choice.index(),
                         .text = choice.text(),
                         .token_ids = {choice.token_ids().begin(), choice.token_ids().end()},
                         .finish_reason = ReasonOf(choice.finish_reason()),
                         .reasoning = choice.reasoning()});
    for (const v1::TokenLogprob& token : choice.logprobs()) {
      piece.logprobs.push_back({.logprob = token.logprob()});
    }
    for (const v1::ToolCall& call : choice.tool_calls()) {
      piece.tool_calls.push_back({.name = call.name(), .arguments = call.arguments_json()});
    }
  }
  return claim;
}

void ReadFinishReason(JsonView field, v1::Choice& choice) {
  if (!field.given()) return;
  const std::string name = absl::AsciiStrToUpper(field.String());
  v1::FinishReason reason = v1::FINISH_REASON_UNSPECIFIED;
  if (!v1::FinishReason_Parse(name, &reason) &&
      !v1::FinishReason_Parse("FINISH_REASON_" + name, &reason)) {
    field.Fail("is no finish reason");
  }
  choice.set_finish_reason(reason);
}

Status ReadChoice(JsonView json, v1::Choice& choice) {
  const JsonView message = json["message"].Or(json);
  choice.set_index(json["index"].Int().value_or(choice.index()));
  choice.set_text(message["content"].Or(json["text"]).String());
  choice.set_reasoning(message["reasoning"].Or(message["reasoning_content"]).String());
  ReadFinishReason(json["finish_reason"].Or(json["finishReason"]), choice);
  const std::vector<TokenId> ids =
      rest::ReadTokenIds(json["token_ids"].Or(json["tokenIds"]), rest::kMaxInputTokens);
  choice.mutable_token_ids()->Add(ids.begin(), ids.end());
  JsonView logprobs = json["logprobs"];
  if (logprobs.is_object()) logprobs = logprobs["content"].Or(logprobs["token_logprobs"]);
  const std::vector<JsonView> entries = logprobs.Items(rest::kMaxInputTokens);
  RW_RETURN_IF_ERROR(ScratchMeter::Need(std::ssize(entries) * int64_t{sizeof(v1::TokenLogprob)}));
  for (const JsonView entry : entries) {
    const JsonView number = entry.is_object() ? entry["logprob"] : entry;
    choice.add_logprobs()->set_logprob(number.Float().value_or(0));
  }
  for (const JsonView entry :
       message["tool_calls"].Or(json["toolCalls"]).Items(chat::kMaxCallsInMessage)) {
    const JsonView function = entry["function"].Or(entry);
    v1::ToolCall& call = *choice.add_tool_calls();
    call.set_name(function["name"].String());
    call.set_arguments_json(
        function["arguments"].Or(entry["arguments_json"]).Or(entry["argumentsJson"]).String());
  }
  return OkStatus();
}

// The forms differ only in their names, and in how deep a few fields lie.
StatusOr<api::Claim> ClaimOf(const std::string& text, const access::CallMemory& memory) {
  RW_RETURN_IF_ERROR(ScratchMeter::Need(JsonDocument::BytesFor(text)));
  const JsonDocument document(text, {"the answer"});
  const JsonView json = document.root();
  v1::GenerateResponse answer;
  answer.set_fingerprint(json["fingerprint"].Or(json["system_fingerprint"]).String());
  // Protobuf writes a 64-bit number as a string, and leaves out a 0.
  uint64_t seed = json["seed"].is_string() ? 0 : json["seed"].Bits().value_or(0);
  if (json["seed"].is_string() && !absl::SimpleAtoi(json["seed"].String(), &seed)) {
    json["seed"].Fail("is not a number");
  }
  answer.set_seed(seed);
  for (const JsonView item : json["choices"].Required().Items(access::kMaxChoices)) {
    v1::Choice& choice = *answer.add_choices();
    choice.set_index(answer.choices_size() - 1);
    RW_RETURN_IF_ERROR(ReadChoice(item, choice));
  }
  RW_RETURN_IF_ERROR(WithContext(document.status(), "answer_json"));
  return ClaimOf(answer, memory);
}

Status ReadOpenAiRequest(const std::string& text, const access::CallMemory& memory,
                         Verification& verification) {
  RW_RETURN_IF_ERROR(memory.Hold(access::kCopiesOfRequest * std::ssize(text)));
  RW_RETURN_IF_ERROR(ScratchMeter::Need(JsonDocument::BytesFor(text)));
  const JsonDocument document(text, {"the request"});
  const JsonView body = document.root();
  const auto parse =
      body["messages"].given() ? openai::ParseChatCompletion : openai::ParseCompletion;
  verification.requests = parse(body).requests;
  verification.claim.echoes = body["echo"].Bool().value_or(false);
  // The parser draws one for several prompts.
  for (api::GenerationRequest& request : verification.requests) {
    if (!body["seed"].given() || body["seed"].Text() == "-1") request.seed.reset();
  }
  return WithContext(document.status(), "openai_request_json");
}

}  // namespace

StatusOr<Verification> ParseVerify(const Payload& payload) {
  RW_ASSIGN_OR_RETURN(const auto message, payload.Parse<v1::VerifyRequest>());
  if (message.question_case() == v1::VerifyRequest::QUESTION_NOT_SET ||
      message.claim_case() == v1::VerifyRequest::CLAIM_NOT_SET) {
    return InvalidArgument("Verify needs both a request and its answer");
  }
  Verification verification;
  RW_ASSIGN_OR_RETURN(verification.claim, message.has_answer()
                                              ? ClaimOf(message.answer(), payload.memory)
                                              : ClaimOf(message.answer_json(), payload.memory));
  if (message.has_request()) {
    RW_ASSIGN_OR_RETURN(verification.requests.emplace_back(), FromProto(message.request()));
  } else {
    RW_RETURN_IF_ERROR(
        ReadOpenAiRequest(message.openai_request_json(), payload.memory, verification));
  }
  for (api::GenerationRequest& request : verification.requests) {
    if (message.has_model()) request.model = message.model();
    RW_RETURN_IF_ERROR(payload.memory.Hold(api::IndexBytes(request.prompt) +
                                           static_cast<int64_t>(request.SettingsBytes())));
  }
  RW_RETURN_IF_ERROR(api::PrepareReplay(verification.claim, verification.requests));
  return verification;
}

}  // namespace ropewalk::server::rpc
