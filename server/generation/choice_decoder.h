#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/text/text_stream.h"
#include "server/generation/generation_request.h"

namespace ropewalk {

SpelledLogprob Spell(const Tokenizer& tokenizer, const ScoredToken& token);

// Turns one choice's engine output into pieces. Their sum does not depend on how the output was
// cut, or on how far the engine ran past a stop string. The tokenizer must outlive it.
class ChoiceDecoder {
 public:
  ChoiceDecoder(const Tokenizer& tokenizer, const EngineRequest& request,
                const std::vector<std::string>& stop_strings);

  // Takes up the state that the stream had after it sent `tokens`, held-back text included.
  Status Resume(std::span<const TokenId> tokens);

  // Call it until a piece has a finish reason.
  StatusOr<ChoicePiece> Decode(const EngineOutput& output);

  // Whether a stop token or a stop string has ended the output.
  bool stopped() const { return saw_stop_token_ || text_.stopped(); }

 private:
  std::string Push(TokenId id);

  const Tokenizer* tokenizer_;
  TextStream text_;
  std::vector<TokenId> stop_tokens_;
  int index_;
  bool logprobs_;
  bool saw_stop_token_ = false;
  bool has_new_tokens_ = false;
};

}  // namespace ropewalk
