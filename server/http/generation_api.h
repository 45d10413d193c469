// What each API that generates text supplies: a parser for its requests, and a writer of answers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "server/core/served_model.h"
#include "server/generation/generation_request.h"
#include "server/http/json.h"
#include "server/http/json_text.h"

namespace ropewalk::http {

// About what one log-probability takes in JSON.
inline constexpr size_t kLogprobBytes = 64;

// The sum of one prompt's events.
struct WholeAnswer {
  GenerationHeader header;
  std::vector<SpelledLogprob> prompt_logprobs;
  std::vector<ChoicePiece> choices;
};

// Writes one call's answer, either as server-sent events or whole. One thread uses it at a time.
class AnswerWriter {
 public:
  virtual ~AnswerWriter() = default;

  // If it needs the model's tokenizer, Prepare is called for each request before any starts.
  virtual bool needs_model() const { return false; }
  virtual Status Prepare(const ServedModel& /*model*/, GenerationRequest& /*request*/) {
    return OkStatus();
  }

  virtual std::string Events(size_t prompt, const GenerationEvent& event) = 0;
  // One of these two ends a stream. `usage` is over all prompts.
  virtual std::string LastEvents(const TokenUsage& usage) = 0;
  virtual std::string ErrorEvents(const Status& error) = 0;

  virtual JsonText Whole(std::span<const WholeAnswer> answers, const TokenUsage& usage) = 0;
};

struct GenerationCall {
  std::vector<GenerationRequest> requests;  // one for each prompt
  bool stream = false;
  std::unique_ptr<AnswerWriter> writer;
};

// Each leaves its errors in the body's document.
using GenerationParser = GenerationCall (*)(Json body);
GenerationCall ParseChatCompletion(Json body);
GenerationCall ParseCompletion(Json body);
GenerationCall ParseResponse(Json body);
GenerationCall ParseAnthropicMessage(Json body);

// `prefix` and 24 random hex digits.
std::string NewId(std::string_view prefix);
int64_t UnixSeconds();
// Left out if there are none.
JsonText Warnings(const GenerationHeader& header);

}  // namespace ropewalk::http
