#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/engine/request.h"
#include "runtime/text/chat/answer_syntax.h"
#include "runtime/text/grammar/matcher.h"
#include "server/api/generation_request.h"
#include "server/registry/served_model.h"

namespace ropewalk::server::api {

// What all the choices of a request go by, besides their grammar.
struct AnswerRules {
  chat::AnswerSyntax syntax;
  // The special tokens that are the syntax's tags. Others have no text, and no grammar allows them.
  std::map<TokenId, std::string> tag_tokens;
  std::vector<TokenId> end_tokens;   // the model's, which are allowed nowhere else than at an end
  std::vector<TokenId> stop_tokens;  // those that end this output
  std::optional<int> reasoning_budget;
  std::vector<TokenId> closing_tokens;  // spell the tag that ends the reasoning
};

// Keeps an output to a grammar, and closes its reasoning when the budget is spent.
StatusOr<std::shared_ptr<const engine::TokenConstraint>> MakeConstraint(
    std::shared_ptr<grammar::CompiledGrammar> grammar, std::shared_ptr<const AnswerRules> rules);

// Between a client's text and a model's tokens. These can be slow, so they run on worker threads.
struct EncodedChat {
  std::vector<TokenId> ids;
  std::vector<chat::CallableTool> tools;  // that may be called
  chat::ChatDialect dialect;
  chat::Reasoning reasoning = chat::Reasoning::kNone;  // where the prompt leaves it
};

// Checks a chat, renders it with the model's template and tokenizes it.
StatusOr<EncodedChat> EncodeChat(const registry::ServedModel& model, const ChatPrompt& chat,
                                 std::optional<std::chrono::system_clock::time_point> now = {});

// How many of the chat's `ids` come before its first turn, and hold its instructions and tools.
int CountInstructions(const registry::ServedModel& model, const ChatPrompt& chat,
                      std::optional<std::chrono::system_clock::time_point> now,
                      std::span<const TokenId> ids);

// `options` apply to raw text alone.
StatusOr<std::vector<TokenId>> EncodePrompt(const registry::ServedModel& model,
                                            const Prompt& prompt, text::EncodeOptions options = {});

// Refuses an id that neither the tokenizer nor the model has.
StatusOr<std::string> DecodeTokens(const registry::ServedModel& model, std::span<const TokenId> ids,
                                   text::DecodeOptions options);

struct AnswerRules;

struct RequestPlan {
  engine::EngineRequest engine;  // for choice 0
  std::shared_ptr<const AnswerRules> rules;
  std::shared_ptr<const grammar::CompiledGrammar> grammar;  // null if the answer is free
  std::string fingerprint;
  std::vector<std::string> warnings;
  // If an error, the engine's max_tokens is where this server's answer would part from the one that
  // the request's fingerprint stands for.
  Status cutoff;
};

// Checks what the engine does not, renders and tokenizes the prompt, compiles the answer's grammar,
// and draws a seed if there is none.
StatusOr<RequestPlan> PlanRequest(const registry::ServedModel& model,
                                  const GenerationRequest& request);

}  // namespace ropewalk::server::api
