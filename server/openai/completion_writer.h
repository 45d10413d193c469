// What OpenAI's chat completions and its plain ones share: the envelope around their choices.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "server/openai/routes.h"

namespace ropewalk::server::openai {

class CompletionWriter : public rest::AnswerWriter {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view whole;
    std::string_view chunk;
  };

  CompletionWriter(JsonView body, const Names& names);

  std::string Events(size_t prompt, const api::GenerationEvent& event) final;
  std::string LastEvents(const api::TokenUsage& usage) final;
  std::string ErrorEvents(const Status& error) final;
  JsonText Whole(std::span<const api::GenerationEvent> answers, const api::TokenUsage& usage) final;

 protected:
  // Comes before any of that prompt's choices.
  virtual void AddPromptLogprobs(size_t /*prompt*/,
                                 const std::vector<api::SpelledLogprob>& /*more*/) {}
  // An object of the members that are not common to both APIs. `index` counts over all prompts.
  virtual JsonText ChoiceMembers(size_t prompt, size_t index, const api::ChoicePiece& piece,
                                 bool streamed) = 0;

  static float Finite(float logprob);

 private:
  JsonText Choice(size_t prompt, const api::ChoicePiece& piece, bool streamed);
  JsonText Envelope(std::string_view object, const JsonText& choices, const JsonText& usage) const;

  const Names names_;
  const std::string id_;
  const int64_t created_ = rest::UnixSeconds();
  const size_t choices_per_prompt_;
  const bool streams_usage_;
  const bool with_token_ids_;
  api::GenerationHeader header_;
};

}  // namespace ropewalk::server::openai
