#include "server/generation/choice_decoder.h"

#include <algorithm>

namespace ropewalk {

SpelledLogprob Spell(const Tokenizer& tokenizer, const ScoredToken& token) {
  SpelledLogprob spelled{token.id, std::string(tokenizer.TokenBytes(token.id)), token.logprob};
  spelled.top.reserve(token.top.size());
  for (const auto& [id, logprob] : token.top)
    spelled.top.push_back(Spell(tokenizer, {id, logprob}));
  return spelled;
}

ChoiceDecoder::ChoiceDecoder(const Tokenizer& tokenizer, const EngineRequest& request,
                             const std::vector<std::string>& stop_strings)
    : tokenizer_(&tokenizer),
      text_(tokenizer, request.prompt, stop_strings),
      stop_tokens_(request.stop_tokens),
      index_(static_cast<int>(request.sampling.choice)),
      logprobs_(request.logprobs) {}

Status ChoiceDecoder::Resume(std::span<const TokenId> tokens) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (stopped()) {
      return InvalidArgument("resume_token_ids has {} tokens, but the output stops after {}",
                             tokens.size(), i);
    }
    Push(tokens[i]);
  }
  return OkStatus();
}

StatusOr<ChoicePiece> ChoiceDecoder::Decode(const EngineOutput& output) {
  ChoicePiece piece{.index = index_};
  for (const ScoredToken& token : output.tokens) {
    has_new_tokens_ = true;
    piece.token_ids.push_back(token.id);
    if (logprobs_) piece.logprobs.push_back(Spell(*tokenizer_, token));
    piece.text += Push(token.id);
    if (stopped()) {
      piece.finish_reason = FinishReason::kStop;
      piece.stop_string = text_.stop_string().value_or("");
      return piece;
    }
  }
  if (output.end) {
    RW_RETURN_IF_ERROR(output.end->status());
    // Held-back text goes out with the last token. If that was resumed, the client has both.
    const std::string held_back = text_.Finish();
    if (has_new_tokens_) piece.text += held_back;
    piece.finish_reason = stopped() ? FinishReason::kStop : **output.end;
  }
  return piece;
}

std::string ChoiceDecoder::Push(TokenId id) {
  saw_stop_token_ = std::ranges::find(stop_tokens_, id) != stop_tokens_.end();
  return saw_stop_token_ ? text_.Finish() : text_.Push(id);
}

}  // namespace ropewalk
