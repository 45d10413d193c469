#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/utf8.h"
#include "runtime/text/chat/answer_parser.h"
#include "runtime/text/tokenizer/text_stream.h"
#include "runtime/text/tokenizer/tokenizer.h"
#include "server/api/generation_request.h"
#include "server/api/request_plan.h"

namespace ropewalk::server::api {

SpelledLogprob Spell(const text::Tokenizer& tokenizer, const engine::ScoredToken& token);

// Turns one choice's engine output into pieces: tokens become characters, those are split into
// reasoning, text and calls, and the text is searched for stop strings. The sum of the pieces does
// not depend on how the output was cut, or on how far the engine ran past a stop string. The
// tokenizer must outlive it.
class ChoiceDecoder {
 public:
  ChoiceDecoder(const text::Tokenizer& tokenizer, const RequestPlan& plan,
                const std::vector<std::string>& stop_strings);

  // Takes up the state that the stream had after it sent `tokens`, held-back text included.
  Status Resume(std::span<const TokenId> tokens);

  // Call it until a piece has a finish reason.
  StatusOr<ChoicePiece> Decode(const engine::EngineOutput& output);

  // Whether a stop token or a stop string has ended the output.
  bool stopped() const { return saw_stop_token_ || stops_.match().has_value(); }
  // Of those decoded, without resumed ones.
  int reasoning_tokens() const { return reasoning_tokens_; }

 private:
  void Push(TokenId id, ChoicePiece& piece);
  void Finish(ChoicePiece& piece);
  void Take(chat::AnswerParts parts, ChoicePiece& piece);
  void End(engine::FinishReason reason, ChoicePiece& piece) const;
  std::string_view Visible(TokenId id) const;

  const text::Tokenizer* tokenizer_;
  std::shared_ptr<const AnswerRules> rules_;
  Utf8Stream characters_;
  chat::AnswerParser parser_;
  text::StopMatcher stops_;
  std::string call_seed_;  // the same for the same request, and for no other
  int index_;
  bool logprobs_;
  bool strip_space_;
  bool saw_stop_token_ = false;
  bool has_new_tokens_ = false;
  int reasoning_tokens_ = 0;
};

}  // namespace ropewalk::server::api
