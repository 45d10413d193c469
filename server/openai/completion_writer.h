// What OpenAI's chat completions and its plain ones share: the envelope around their choices.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "server/rest/generation_api.h"

namespace ropewalk::http {

class CompletionWriter : public AnswerWriter {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view whole;
    std::string_view chunk;
  };

  CompletionWriter(JsonView body, const Names& names);

  std::string Events(size_t prompt, const GenerationEvent& event) final;
  std::string LastEvents(const TokenUsage& usage) final;
  std::string ErrorEvents(const Status& error) final;
  JsonText Whole(std::span<const GenerationEvent> answers, const TokenUsage& usage) final;

 protected:
  // Comes before any of that prompt's choices.
  virtual void AddPromptLogprobs(size_t /*prompt*/, const std::vector<SpelledLogprob>& /*more*/) {}
  // An object of the members that are not common to both APIs. `index` counts over all prompts.
  virtual JsonText ChoiceMembers(size_t prompt, size_t index, const ChoicePiece& piece,
                                 bool streamed) = 0;

  // JSON has no infinity, so OpenAI writes -9999.
  static float Finite(float logprob);

 private:
  JsonText Choice(size_t prompt, const ChoicePiece& piece, bool streamed);
  JsonText Envelope(std::string_view object, const JsonText& choices, const JsonText& usage) const;

  const Names names_;
  const std::string id_;
  const int64_t created_ = UnixSeconds();
  const size_t choices_per_prompt_;
  const bool streams_usage_;
  const bool with_token_ids_;
  GenerationHeader header_;
};

}  // namespace ropewalk::http
