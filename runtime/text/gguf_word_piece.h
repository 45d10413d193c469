// A WordPiece vocabulary in GGUF, which marks the pieces that start a word, not the others.
#pragma once

#include "base/status.h"
#include "runtime/formats/metadata.h"
#include "runtime/text/tokenizer_spec.h"

namespace ropewalk {

// For a spec that has the file's pieces and added tokens.
Status ReadGgufWordPiece(const Metadata& metadata, TokenizerSpec& spec);

// Writes all but the tokens, and respells the spec's pieces for writing.
Status WriteGgufWordPiece(TokenizerSpec& spec, Metadata& out);

}  // namespace ropewalk
