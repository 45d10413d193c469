#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/tokenizer/tokenizer.h"

namespace ropewalk::grammar {

// Bit t % 32 of word t / 32 stands for token t.
using Mask = std::vector<uint32_t>;

inline void SetToken(std::span<uint32_t> mask, int32_t token) {
  mask[token / 32] |= 1U << (token % 32);
}

// A vocabulary's visible tokens, laid out so that those a grammar allows are found quickly. Most
// tokens are plain: whole characters that a JSON string may hold as they are. Immutable.
class TokenIndex {
 public:
  // Tokens up to this long are also kept in sets by length.
  static constexpr int kMaxShortLength = 32;

  // A trie's node, in depth-first order. Tokens with equal bytes are siblings.
  struct Node {
    uint32_t end = 0;  // of its subtree
    int32_t token = -1;
    uint16_t depth = 0;  // bytes before this one
    uint8_t byte = 0;
    // Of the subtree's longest token. A long one, or for `characters` one that is not plain, makes
    // it more than kMaxShortLength.
    uint8_t characters = 0;
    uint8_t bytes = 0;
  };

  // Takes the tokens below `rows`, which is how many the model can produce.
  TokenIndex(const text::Tokenizer& tokenizer, int rows);

  std::span<const Node> trie() const { return trie_; }
  size_t max_token_bytes() const { return max_token_bytes_; }
  // The plain tokens of at most this many characters.
  const Mask& PlainUpTo(int length) const { return plain_[length]; }
  // All the tokens of at most this many bytes.
  const Mask& BytesUpTo(int length) const { return short_[length]; }
  // Empty for a special token, and for an id that has no token.
  std::string_view Bytes(int32_t token) const;
  // The longest token that `text` starts with, or -1.
  int32_t LongestStartOf(std::string_view text) const;

 private:
  std::string bytes_;
  std::vector<uint32_t> bounds_ = {0};
  std::vector<Node> trie_;
  std::vector<Mask> plain_;
  std::vector<Mask> short_;
  size_t max_token_bytes_ = 0;
};

}  // namespace ropewalk::grammar
