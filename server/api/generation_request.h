// What every protocol turns a call into, and the events that it reads back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/engine/request.h"
#include "runtime/text/chat/chat.h"
#include "runtime/text/chat/chat_template.h"
#include "runtime/text/grammar/output_format.h"
#include "server/registry/sampling_fields.h"

namespace ropewalk::server::api {

struct Thinking {
  std::optional<bool> enabled;  // unset: what the template does
  std::optional<int> budget_tokens;
  std::string effort;  // empty, or such as "low"
};

struct ChatPrompt {
  std::vector<chat::ChatMessage> messages;
  chat::ChatOptions options;
  chat::ToolChoice tool_choice;
  Thinking thinking;
  bool continue_final_message = false;  // wins over options.add_generation_prompt
};

// std::monostate is a request that gave none.
using Prompt = std::variant<std::monostate, std::string, std::vector<TokenId>, ChatPrompt>;

// What its tools and variables take beside their text, for having been parsed.
int64_t IndexBytes(const Prompt& prompt);

// The fields mean what they do in proto/ropewalk/v1/generation.proto.
struct GenerationRequest {
  std::string model;
  Prompt prompt;
  std::optional<int> max_tokens;
  registry::SamplingFields sampling;
  std::optional<uint64_t> seed;
  int n = 1;
  std::vector<std::string> stop;
  std::vector<TokenId> stop_token_ids;
  bool ignore_eos = false;
  bool logprobs = false;
  int top_logprobs = 0;
  bool prompt_logprobs = false;
  std::vector<TokenId> resume_token_ids;
  std::vector<std::vector<TokenId>> resume_choices;
  std::vector<std::vector<TokenId>> claimed;  // empty, or EngineRequest's for each choice
  std::string fingerprint;
  int priority = 0;
  Clock::time_point deadline = Clock::time_point::max();
  grammar::OutputFormat output_format;
  std::optional<int> context_shift_keep;  // set to turn context shift on
  // In its place for a chat: keeps the instructions and tools, and does not shift if they are too
  // long.
  bool shifts_after_instructions = false;
  std::vector<std::string> warnings;  // for the header
  std::string cache_salt;
  std::string tenant;             // who is calling; never the client's own word
  bool outranks_tenants = false;  // as Grants::priority; nor is this

  // About what a copy takes, without the prompt and resumed tokens.
  size_t SettingsBytes() const;
};

// JSON has no infinity, so OpenAI writes this.
inline constexpr float kLeastJsonLogprob = -9999;

struct SpelledLogprob {
  TokenId id = 0;
  std::string bytes;
  float logprob = 0;
  std::vector<SpelledLogprob> top;
};

// What one choice has gained since its last piece. Over a whole answer, all reasoning comes before
// any text, all text before any call, and each call before the next.
struct ChoicePiece {
  int index = 0;
  std::string text;
  std::vector<TokenId> token_ids;
  std::vector<SpelledLogprob> logprobs;  // one for each token, if asked for
  std::optional<engine::FinishReason> finish_reason;
  std::string reasoning;
  std::vector<chat::ToolCallDelta> tool_calls;  // at most one for each call
  std::string stop_string;  // with the finish reason, if a stop string was the cause
};

// Adds a choice's next piece to the sum of its earlier ones, in which call i is tool_calls[i].
void Append(const ChoicePiece& piece, ChoicePiece& whole);

struct GenerationHeader {
  std::string model;
  std::string fingerprint;
  uint64_t seed = 0;
  int prompt_tokens = 0;
  float temperature = 1;  // with the defaults filled in, as is top_p
  float top_p = 1;
  std::vector<std::string> warnings;  // what was asked for and is passed over
};

struct TokenUsage {
  int prompt_tokens = 0;
  int completion_tokens = 0;
  int cached_tokens = 0;
  int dropped_tokens = 0;
  int reasoning_tokens = 0;
};

struct GenerationEvent {
  std::optional<GenerationHeader> header;       // on the first event alone
  std::vector<SpelledLogprob> prompt_logprobs;  // all come before, or with, the first token
  std::vector<ChoicePiece> choices;
  std::optional<TokenUsage> usage;  // on the last event alone
};

// Adds a stream's next event to the sum of its earlier ones, in which choice i is choices[i].
void Append(const GenerationEvent& event, GenerationEvent& whole);

}  // namespace ropewalk::server::api
