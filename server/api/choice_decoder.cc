#include "server/api/choice_decoder.h"

#include <algorithm>
#include <utility>

namespace ropewalk::server::api {
namespace {

constexpr size_t kCallIdLength = 24;

// The prompt is in it so that the turns of a chat with one seed get different ids.
std::string CallSeed(const engine::EngineRequest& request) {
  const std::string_view prompt(reinterpret_cast<const char*>(request.prompt.data()),
                                request.prompt.size() * sizeof(TokenId));
  return fmt::format("{} {} {} ", chat::CallIdFrom(prompt, kCallIdLength), request.sampling.seed,
                     request.sampling.choice);
}

}  // namespace

SpelledLogprob Spell(const text::Tokenizer& tokenizer, const engine::ScoredToken& token) {
  SpelledLogprob spelled{token.id, std::string(tokenizer.TokenBytes(token.id)), token.logprob};
  spelled.top.reserve(token.top.size());
  for (const auto& [id, logprob] : token.top)
    spelled.top.push_back(Spell(tokenizer, {id, logprob}));
  return spelled;
}

ChoiceDecoder::ChoiceDecoder(const text::Tokenizer& tokenizer, const RequestPlan& plan,
                             const std::vector<std::string>& stop_strings)
    : tokenizer_(&tokenizer),
      rules_(plan.rules),
      parser_({rules_, &rules_->syntax}),
      stops_(stop_strings),
      call_seed_(rules_->syntax.openers.empty() ? "" : CallSeed(plan.engine)),
      index_(static_cast<int>(plan.engine.sampling.choice)),
      logprobs_(plan.engine.logprobs),
      // SentencePiece drops the space that starts a text, but one that a grammar asked for stays.
      strip_space_(tokenizer.strips_leading_space() && plan.engine.constraint == nullptr &&
                   std::ranges::all_of(plan.engine.prompt,
                                       [this](TokenId id) { return Visible(id).empty(); })) {}

Status ChoiceDecoder::Resume(std::span<const TokenId> tokens) {
  ChoicePiece sent;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (stopped()) {
      return InvalidArgument("resume_token_ids has {} tokens, but the output stops after {}",
                             tokens.size(), i);
    }
    Push(tokens[i], sent);
  }
  reasoning_tokens_ = 0;
  return OkStatus();
}

StatusOr<ChoicePiece> ChoiceDecoder::Decode(const engine::EngineOutput& output) {
  ChoicePiece piece{.index = index_};
  for (const engine::ScoredToken& token : output.tokens) {
    has_new_tokens_ = true;
    piece.token_ids.push_back(token.id);
    if (logprobs_) piece.logprobs.push_back(Spell(*tokenizer_, token));
    Push(token.id, piece);
    if (stopped()) {
      End(engine::FinishReason::kStop, piece);
      return piece;
    }
  }
  if (output.end) {
    RW_RETURN_IF_ERROR(output.end->status());
    // Held-back text goes out with the last token. If that was resumed, the client has both.
    ChoicePiece sent;
    Finish(has_new_tokens_ ? piece : sent);
    End(stopped() ? engine::FinishReason::kStop : **output.end, piece);
  }
  return piece;
}

std::string_view ChoiceDecoder::Visible(TokenId id) const {
  const bool hidden = tokenizer_->IsSpecial(id) && !rules_->tag_tokens.contains(id);
  return hidden ? std::string_view() : tokenizer_->TokenBytes(id);
}

void ChoiceDecoder::Push(TokenId id, ChoicePiece& piece) {
  saw_stop_token_ = std::ranges::count(rules_->stop_tokens, id) > 0;
  if (saw_stop_token_) return Finish(piece);
  std::string_view bytes = Visible(id);
  if (!bytes.empty() && std::exchange(strip_space_, false) && bytes.front() == ' ') {
    bytes.remove_prefix(1);
  }
  const bool was_reasoning = parser_.in_reasoning();
  chat::AnswerParts parts;
  parser_.Push(characters_.Push(bytes), parts);
  if (was_reasoning && parser_.in_reasoning()) ++reasoning_tokens_;
  Take(std::move(parts), piece);
}

void ChoiceDecoder::Finish(ChoicePiece& piece) {
  chat::AnswerParts parts;
  parser_.Push(characters_.Finish(), parts);
  parser_.Finish(parts);
  Take(std::move(parts), piece);
  piece.text += stops_.Finish();
}

void ChoiceDecoder::Take(chat::AnswerParts parts, ChoicePiece& piece) {
  piece.reasoning += parts.reasoning;
  piece.text += stops_.Push(parts.text);
  if (parts.calls.empty() || stops_.match()) return;
  piece.text += stops_.Finish();
  for (chat::ToolCallDelta& call : parts.calls) {
    if (!call.name.empty()) {
      call.id = "call_" + chat::CallIdFrom(call_seed_ + std::to_string(call.index), kCallIdLength);
    }
    chat::Append(call, piece.tool_calls);
  }
}

void ChoiceDecoder::End(engine::FinishReason reason, ChoicePiece& piece) const {
  piece.stop_string = stops_.match().value_or("");
  const bool called = parser_.calls() > 0 && !parser_.in_call() && !stops_.match();
  piece.finish_reason =
      called && reason == engine::FinishReason::kStop ? engine::FinishReason::kToolCalls : reason;
}

}  // namespace ropewalk::server::api
