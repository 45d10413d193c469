// Between a client's text and a model's tokens. These can be slow, so they run on worker threads.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/text/chat/answer_syntax.h"
#include "server/api/generation_request.h"
#include "server/registry/served_model.h"

namespace ropewalk {

struct EncodedChat {
  std::vector<TokenId> ids;
  std::vector<CallableTool> tools;  // that may be called
  ChatDialect dialect;
  Reasoning reasoning = Reasoning::kNone;  // where the prompt leaves it
};

// Checks a chat, renders it with the model's template and tokenizes it.
StatusOr<EncodedChat> EncodeChat(const ServedModel& model, const ChatPrompt& chat,
                                 std::optional<std::chrono::system_clock::time_point> now = {});

// How many of the chat's `ids` come before its first turn, and hold its instructions and tools.
int CountInstructions(const ServedModel& model, const ChatPrompt& chat,
                      std::optional<std::chrono::system_clock::time_point> now,
                      std::span<const TokenId> ids);

// `options` apply to raw text alone.
StatusOr<std::vector<TokenId>> EncodePrompt(const ServedModel& model, const Prompt& prompt,
                                            EncodeOptions options = {});

// Refuses an id that neither the tokenizer nor the model has.
StatusOr<std::string> DecodeTokens(const ServedModel& model, std::span<const TokenId> ids,
                                   DecodeOptions options);

}  // namespace ropewalk
