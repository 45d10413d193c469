// What every protocol turns a call into, and the events that it reads back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/engine/request.h"
#include "runtime/text/chat_template.h"

namespace ropewalk {

struct ChatPrompt {
  std::vector<ChatMessage> messages;
  ChatOptions options;
};

// std::monostate is a request that gave none.
using Prompt = std::variant<std::monostate, std::string, std::vector<TokenId>, ChatPrompt>;

// The fields mean what they do in proto/ropewalk/v1/generation.proto.
struct GenerationRequest {
  std::string model;
  Prompt prompt;
  std::optional<int> max_tokens;
  SamplingParams sampling;  // its seed and choice are filled in from `seed` and `n`
  std::optional<uint64_t> seed;
  int n = 1;
  std::vector<std::string> stop;
  std::vector<TokenId> stop_token_ids;
  bool ignore_eos = false;
  bool logprobs = false;
  int top_logprobs = 0;
  bool prompt_logprobs = false;
  std::vector<TokenId> resume_token_ids;
  std::string fingerprint;
  int priority = 0;
  Clock::time_point deadline = Clock::time_point::max();
};

struct SpelledLogprob {
  TokenId id = 0;
  std::string bytes;
  float logprob = 0;
  std::vector<SpelledLogprob> top;
};

// What one choice has gained since its last piece.
struct ChoicePiece {
  int index = 0;
  std::string text;
  std::vector<TokenId> token_ids;
  std::vector<SpelledLogprob> logprobs;  // one for each token, if asked for
  std::optional<FinishReason> finish_reason;
};

struct GenerationHeader {
  std::string model;
  std::string fingerprint;
  uint64_t seed = 0;
};

struct TokenUsage {
  int prompt_tokens = 0;
  int completion_tokens = 0;
};

struct GenerationEvent {
  std::optional<GenerationHeader> header;       // on the first event alone
  std::vector<SpelledLogprob> prompt_logprobs;  // all come before, or with, the first token
  std::vector<ChoicePiece> choices;
  std::optional<TokenUsage> usage;  // on the last event alone
};

}  // namespace ropewalk
