#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/text/tokenizer/gguf_conventions.h"

namespace ropewalk::text {

inline constexpr int32_t kBos = 1;
inline constexpr int32_t kEos = 2;
inline constexpr int32_t kFirstByte = 3;
inline constexpr int32_t kFirstPiece = kFirstByte + 256;

// A SentencePiece vocabulary laid out as Llama's is, followed by `pieces`, the best-scored first.
inline formats::Metadata SmallVocabulary(const std::vector<std::string>& pieces,
                                         const std::vector<int32_t>& piece_types = {}) {
  std::vector<std::string> tokens = {"<unk>", "<s>", "</s>"};
  std::vector<int32_t> types = {kGgufUnknown, kGgufControl, kGgufControl};
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  types.resize(tokens.size(), kGgufByte);
  tokens.insert(tokens.end(), pieces.begin(), pieces.end());
  types.insert(types.end(), piece_types.begin(), piece_types.end());
  types.resize(tokens.size(), kGgufNormal);
  std::vector<float> scores(tokens.size());
  for (size_t id = 0; id < scores.size(); ++id) scores[id] = -static_cast<float>(id);

  formats::Metadata metadata;
  metadata.Set("tokenizer.ggml.model", std::string("llama"));
  metadata.Set("tokenizer.ggml.tokens", tokens);
  metadata.Set("tokenizer.ggml.token_type", types);
  metadata.Set("tokenizer.ggml.scores", scores);
  return metadata;
}

}  // namespace ropewalk::text
