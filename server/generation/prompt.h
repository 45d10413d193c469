// Between a client's text and a model's tokens. These can be slow, so they run on worker threads.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "server/core/served_model.h"
#include "server/generation/generation_request.h"

namespace ropewalk {

// `options` apply to raw text alone.
StatusOr<std::vector<TokenId>> EncodePrompt(const ServedModel& model, const Prompt& prompt,
                                            EncodeOptions options = {});

// Refuses an id that neither the tokenizer nor the model has.
StatusOr<std::string> DecodeTokens(const ServedModel& model, std::span<const TokenId> ids,
                                   DecodeOptions options);

}  // namespace ropewalk
