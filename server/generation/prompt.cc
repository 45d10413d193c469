#include "server/generation/prompt.h"

#include <algorithm>

#include "server/core/limits.h"

namespace ropewalk {
namespace {

StatusOr<std::vector<TokenId>> EncodeChat(const ServedModel& model, const ChatPrompt& chat) {
  if (chat.messages.empty()) return InvalidArgument("the chat has no messages");
  RW_RETURN_IF_ERROR(CheckEntries("messages", chat.messages.size(), kMaxMessages));
  for (size_t i = 0; i < chat.messages.size(); ++i) {
    if (chat.messages[i].role.empty()) return InvalidArgument("messages[{}] has no role", i);
  }
  RW_RETURN_IF_ERROR(model.chat_template.status());
  RW_ASSIGN_OR_RETURN(const MarkedText text,
                      model.chat_template->Render(chat.messages, chat.options));
  return model.tokenizer->Encode(text);
}

}  // namespace

StatusOr<std::vector<TokenId>> EncodePrompt(const ServedModel& model, const Prompt& prompt,
                                            EncodeOptions options) {
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    return model.tokenizer->Encode(*text, options);
  }
  if (const auto* ids = std::get_if<std::vector<TokenId>>(&prompt)) return *ids;
  if (const auto* chat = std::get_if<ChatPrompt>(&prompt)) return EncodeChat(model, *chat);
  return InvalidArgument("the request has no input");
}

StatusOr<std::string> DecodeTokens(const ServedModel& model, std::span<const TokenId> ids,
                                   DecodeOptions options) {
  RW_RETURN_IF_ERROR(CheckEntries("token_ids", ids.size(), kMaxSpelledTokens));
  const int size = std::max(model.tokenizer->vocab_size(), model.engine->info().vocab_size);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] < 0 || ids[i] >= size) {
      return InvalidArgument("token_ids[{}] is {}, but ids go from 0 to {}", i, ids[i], size - 1);
    }
  }
  return model.tokenizer->Decode(ids, options);
}

}  // namespace ropewalk
