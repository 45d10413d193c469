// What each API that generates text supplies: a parser for its requests, and a writer of answers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/status.h"
#include "server/api/generation_request.h"
#include "server/registry/served_model.h"
#include "server/rest/api_call.h"
#include "server/rest/json_text.h"

namespace ropewalk::server::rest {

// About what one log-probability takes in JSON.
inline constexpr size_t kLogprobBytes = 64;

// Writes one call's answer, either as server-sent events or whole. One thread uses it at a time.
class AnswerWriter {
 public:
  virtual ~AnswerWriter() = default;

  // If it needs the model's tokenizer, Prepare is called for each request before any starts.
  virtual bool needs_model() const { return false; }
  virtual Status Prepare(const registry::ServedModel& /*model*/,
                         api::GenerationRequest& /*request*/) {
    return OkStatus();
  }

  virtual std::string Events(size_t prompt, const api::GenerationEvent& event) = 0;
  // One of these two ends a stream. `usage` is over all prompts.
  virtual std::string LastEvents(const api::TokenUsage& usage) = 0;
  virtual std::string ErrorEvents(const Status& error) = 0;

  // Each answer is the sum of one prompt's events.
  virtual JsonText Whole(std::span<const api::GenerationEvent> answers,
                         const api::TokenUsage& usage) = 0;
};

struct GenerationCall {
  std::vector<api::GenerationRequest> requests;  // one for each prompt
  bool stream = false;
  std::unique_ptr<AnswerWriter> writer;
};

// It leaves its errors in the body's document.
using GenerationParser = GenerationCall (*)(JsonView body);

// Each handler is called on the server's thread, with a call that has been admitted and has its
// body.
void Generate(const ApiCallPtr& call, GenerationParser parse);
// Answers with the length of the prompt that Generate would make.
void CountTokens(const ApiCallPtr& call, GenerationParser parse);

// `prefix` and 24 random hex digits.
std::string NewId(std::string_view prefix);
int64_t UnixSeconds();
// Left out if there are none.
JsonText Warnings(const api::GenerationHeader& header);

}  // namespace ropewalk::server::rest
