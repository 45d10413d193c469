#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "base/status.h"
#include "runtime/text/tools/answer_syntax.h"
#include "server/core/served_model.h"
#include "server/generation/generation_request.h"

namespace ropewalk {

struct EncodedChat {
  std::vector<TokenId> ids;
  std::vector<Tool> tools;  // that may be called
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

}  // namespace ropewalk
