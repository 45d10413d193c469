#include "runtime/text/tokenizer/tokenizer_spec.h"

#include <xxhash.h>

#include <algorithm>
#include <type_traits>

namespace ropewalk::text {
namespace {

class SpecHasher {
 public:
  template <typename... Parts>
  void Add(const Parts&... parts) {
    (AddOne(parts), ...);
  }
  uint64_t value() const { return value_; }

 private:
  void AddOne(std::string_view text) {
    value_ = XXH3_64bits_withSeed(text.data(), text.size(), value_);
  }
  template <typename Plain>
    requires std::is_scalar_v<Plain>
  void AddOne(Plain number) {
    value_ = XXH3_64bits_withSeed(&number, sizeof(number), value_);
  }

  uint64_t value_ = 0;
};

// Makes all of them special end tokens, unless the vocabulary lacks one.
bool AddEndsIfAllThere(std::initializer_list<std::string_view> pieces, TokenizerSpec& spec) {
  std::vector<int32_t> ids;
  for (const std::string_view piece : pieces) {
    const std::optional<int32_t> id = FindPiece(spec, piece);
    if (!id) return false;
    ids.push_back(*id);
  }
  for (const int32_t id : ids) {
    if (std::ranges::count(spec.end_ids, id) == 0) spec.end_ids.push_back(id);
    const auto added = std::ranges::find(spec.added, id, &AddedToken::id);
    (added != spec.added.end() ? *added : spec.added.emplace_back(AddedToken{id})).special = true;
  }
  return true;
}

}  // namespace

uint64_t TokenizerSpec::Digest() const {
  SpecHasher hasher;
  hasher.Add(byte_level, word_piece, max_word_characters, ignore_merges, byte_fallback,
             unknown_id.value_or(-1), fuse_unknown, strips_leading_space, bos_id.value_or(-1));
  for (const std::string_view piece : pieces) hasher.Add(piece);
  for (const auto& [left, right] : merges) hasher.Add(left, right);
  for (const float score : scores) hasher.Add(score);
  for (const AddedToken& token : added) {
    hasher.Add(token.id, token.special, token.lstrip, token.rstrip, token.single_word,
               token.normalized, token.also_ordinary);
  }
  for (const NormalizerStep& step : normalizer) hasher.Add(step.kind, step.from, step.to);
  for (const PreTokenizerStep& step : pre_tokenizer) {
    hasher.Add(step.kind, step.text, step.matches, step.invert);
  }
  for (const std::vector<int32_t>* ids : {&prefix_ids, &suffix_ids, &end_ids}) {
    hasher.Add(ids->size());
    for (const int32_t id : *ids) hasher.Add(id);
  }
  for (const int32_t id : suppressed_ids) hasher.Add(id);
  return hasher.value();
}

std::optional<int32_t> FindPiece(const TokenizerSpec& spec, std::string_view piece) {
  const auto found = std::ranges::find(spec.pieces, piece);
  if (piece.empty() || found == spec.pieces.end()) return std::nullopt;
  return static_cast<int32_t>(found - spec.pieces.begin());
}

void SettleTurnEnds(TokenizerSpec& spec) {
  AddEndsIfAllThere({"<turn|>", "<|tool_response>", "<eos>"}, spec);
  if (!AddEndsIfAllThere({"<|return|>", "<|call|>"}, spec)) return;
  std::erase_if(spec.end_ids, [&](int32_t id) { return spec.pieces[id] == "<|end|>"; });
}

}  // namespace ropewalk::text
