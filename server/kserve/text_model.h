// A language model as the protocol sees it, with the tensor names of Triton's vLLM backend.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/status.h"
#include "server/api/call_record.h"
#include "server/api/generation_request.h"
#include "server/kserve/inference.pb.h"

namespace ropewalk::server::kserve {

inline constexpr const char* kTextPlatform = "ropewalk_text";
inline constexpr const char* kTextInput = "text_input";

void DescribeTextModel(inference::ModelMetadataResponse& metadata);

struct TextRequest {
  api::GenerationRequest generation;
  bool stream = false;
  std::string echo;             // goes before each choice's text
  std::vector<size_t> outputs;  // places in the metadata's list
};

// Moves the data out of `request`.
StatusOr<TextRequest> ReadTextRequest(inference::ModelInferRequest& request);

// Gathers a generation's events into responses.
class TextAnswer {
 public:
  explicit TextAnswer(const TextRequest& request)
      : echo_(request.echo), outputs_(request.outputs), choice_count_(request.generation.n) {}

  Status Add(const api::GenerationEvent& event);
  bool has_news() const;
  // Moves what has been added since the last call into `response`.
  void Flush(inference::ModelInferResponse& response);

  api::CallSummary summary() const {
    return {unsent_.header->model, unsent_.header->prompt_tokens, tokens_};
  }

 private:
  std::string echo_;
  std::vector<size_t> outputs_;
  int choice_count_;  // not checked until the first event
  api::GenerationEvent unsent_;
  size_t bytes_ = 0;
  int tokens_ = 0;
};

}  // namespace ropewalk::server::kserve
