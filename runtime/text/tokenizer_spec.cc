#include "runtime/text/tokenizer_spec.h"

#include <xxhash.h>

#include <type_traits>

namespace ropewalk {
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

}  // namespace ropewalk
