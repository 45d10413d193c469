#pragma once

#include "runtime/text/tokenizer_spec.h"

namespace ropewalk {

// Corrects the end tokens of Harmony and Gemma 4, which are known by their vocabularies. Their
// files may lack the token that ends a turn of calls, and Harmony's <|end|> ends only a message.
void SettleTurnEnds(TokenizerSpec& spec);

}  // namespace ropewalk
