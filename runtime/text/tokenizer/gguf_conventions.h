// How GGUF names a tokenizer's parts; shared by the reader and the writer.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "runtime/formats/metadata.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"

namespace ropewalk::text {

enum GgufTokenType : int32_t {
  kGgufNormal = 1,
  kGgufUnknown = 2,
  kGgufControl = 3,
  kGgufUserDefined = 4,
  kGgufUnused = 5,
  kGgufByte = 6,
};

struct GgufTokenRole {
  std::string_view variable;  // in chat templates
  std::string_view key;
};

inline constexpr std::array<GgufTokenRole, 6> kGgufTokenRoles = {{
    {"bos_token", "tokenizer.ggml.bos_token_id"},
    {"eos_token", "tokenizer.ggml.eos_token_id"},
    {"unk_token", "tokenizer.ggml.unknown_token_id"},
    {"sep_token", "tokenizer.ggml.seperator_token_id"},  // misspelled in the format
    {"pad_token", "tokenizer.ggml.padding_token_id"},
    {"mask_token", "tokenizer.ggml.mask_token_id"},
}};

inline constexpr std::array<std::string_view, 3> kGgufEndKeys = {
    "tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};
// For a model with more end tokens than those three keys hold.
inline constexpr std::string_view kGgufEndListKey = "tokenizer.ggml.eos_token_ids";

inline constexpr std::string_view kGgufSuppressKey = "tokenizer.ggml.suppress_tokens";

// Ours: the added tokens that take the blanks before them, and those that take the ones after.
inline constexpr std::array<std::pair<std::string_view, bool AddedToken::*>, 2> kStripKeys = {{
    {"tokenizer.ropewalk.lstrip_ids", &AddedToken::lstrip},
    {"tokenizer.ropewalk.rstrip_ids", &AddedToken::rstrip},
}};

// A value of tokenizer.ggml.pre. llama.cpp skips NFC, but the models were trained with it.
struct ByteLevelFamily {
  std::string_view names;  // separated by spaces; the first is the one to write
  std::array<std::string_view, 2> regexes;
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;  // unless the file says

  void ApplyTo(TokenizerSpec& spec) const;
};

std::span<const ByteLevelFamily> ByteLevelFamilies();

// Where SentencePiece puts a space before text. GGUF has only "none" and "legacy" (before each
// stretch between added tokens). This key of ours adds Metaspace's "first" and "always", which
// never put one before another.
inline constexpr std::string_view kSpacePrefixKey = "tokenizer.ropewalk.space_prefix";
inline constexpr std::array<std::string_view, 4> kSpacePrefixes = {"none", "legacy", "first",
                                                                   "always"};

void ApplySpacePrefix(std::string_view scheme, TokenizerSpec& spec);

// A WordPiece vocabulary in GGUF, which marks the pieces that start a word, not the others.

// For a spec that has the file's pieces and added tokens.
Status ReadGgufWordPiece(const formats::Metadata& metadata, TokenizerSpec& spec);

// Writes all but the tokens, and respells the spec's pieces for writing.
Status WriteGgufWordPiece(TokenizerSpec& spec, formats::Metadata& out);

// Sets tokenizer.ggml.* and tokenizer.chat_template from a Hugging Face folder, padding the
// vocabulary to `vocab_size`, the model's number of rows. What GGUF cannot express is an error.
Status AddVocabulary(const std::filesystem::path& folder, int64_t vocab_size,
                     formats::Metadata& metadata);

}  // namespace ropewalk::text
