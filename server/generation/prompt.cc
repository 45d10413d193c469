#include "server/generation/prompt.h"

#include <algorithm>
#include <utility>

#include "server/core/limits.h"
#include "server/generation/chat_prompt.h"

namespace ropewalk {

StatusOr<std::vector<TokenId>> EncodePrompt(const ServedModel& model, const Prompt& prompt,
                                            EncodeOptions options) {
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    return model.tokenizer->Encode(*text, options);
  }
  if (const auto* ids = std::get_if<std::vector<TokenId>>(&prompt)) return *ids;
  if (const auto* chat = std::get_if<ChatPrompt>(&prompt)) {
    RW_ASSIGN_OR_RETURN(EncodedChat encoded, EncodeChat(model, *chat));
    return std::move(encoded.ids);
  }
  return InvalidArgument("the request has no input");
}

StatusOr<std::string> DecodeTokens(const ServedModel& model, std::span<const TokenId> ids,
                                   DecodeOptions options) {
  RW_RETURN_IF_ERROR(CheckEntries("token_ids", ids.size(), kMaxSpelledTokens));
  const int size = std::max(model.tokenizer->vocab_size(), model.info().vocab_size);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] < 0 || ids[i] >= size) {
      return InvalidArgument("token_ids[{}] is {}, but ids go from 0 to {}", i, ids[i], size - 1);
    }
  }
  return model.tokenizer->Decode(ids, options);
}

}  // namespace ropewalk
