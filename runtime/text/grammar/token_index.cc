#include "runtime/text/grammar/token_index.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"
#include "runtime/text/grammar/spelling.h"

namespace ropewalk::grammar {
namespace {

constexpr uint8_t kTooLong = TokenIndex::kMaxShortLength + 1;

uint8_t PlainLength(std::string_view bytes) {
  static const CharSet plain = UnescapedCharacters();
  if (!ValidateUtf8(bytes, "").ok()) return kTooLong;
  const std::u32string characters = CodePoints(bytes);
  if (!std::ranges::all_of(characters, [](char32_t c) { return plain.Contains(c); })) {
    return kTooLong;
  }
  return std::min<size_t>(characters.size(), kTooLong);
}

}  // namespace

TokenIndex::TokenIndex(const text::Tokenizer& tokenizer, int rows)
    : plain_(kMaxShortLength + 1, Mask((rows + 31) / 32)), short_(plain_) {
  std::vector<std::pair<std::string_view, int32_t>> tokens;
  for (int32_t id = 0; id < rows; ++id) {
    const std::string_view bytes = tokenizer.IsSpecial(id) ? "" : tokenizer.TokenBytes(id);
    if (!bytes.empty()) tokens.emplace_back(bytes, id);
    bytes_ += bytes;
    bounds_.push_back(bytes_.size());
    max_token_bytes_ = std::max(max_token_bytes_, bytes.size());
  }
  std::sort(tokens.begin(), tokens.end());

  std::vector<uint32_t> path;
  const auto close_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) trie_[path.back()].end = trie_.size();
  };
  for (const auto& [bytes, id] : tokens) {
    size_t shared = 0;
    while (shared < std::min(path.size(), bytes.size() - 1) &&
           trie_[path[shared]].byte == static_cast<uint8_t>(bytes[shared])) {
      ++shared;
    }
    close_to(shared);
    for (size_t depth = shared; depth < bytes.size(); ++depth) {
      path.push_back(trie_.size());
      trie_.push_back(
          {.depth = static_cast<uint16_t>(depth), .byte = static_cast<uint8_t>(bytes[depth])});
    }
    trie_.back().token = id;
    const uint8_t characters = PlainLength(bytes);
    const uint8_t size = std::min<size_t>(bytes.size(), kTooLong);
    for (const uint32_t node : path) {
      trie_[node].characters = std::max(trie_[node].characters, characters);
      trie_[node].bytes = std::max(trie_[node].bytes, size);
    }
    for (int most = characters; most <= kMaxShortLength; ++most) SetToken(plain_[most], id);
    for (int most = size; most <= kMaxShortLength; ++most) SetToken(short_[most], id);
  }
  close_to(0);
}

int32_t TokenIndex::LongestStartOf(std::string_view text) const {
  int32_t longest = -1;
  for (size_t at = 0, end = trie_.size(); at < end && trie_[at].depth < text.size();) {
    const Node& node = trie_[at];
    // Of tokens with equal bytes, the last has the children.
    const bool has_twin = node.end < end && trie_[node.end].byte == node.byte;
    if (has_twin || node.byte != static_cast<uint8_t>(text[node.depth])) {
      at = node.end;
      continue;
    }
    if (node.token >= 0) longest = node.token;
    end = node.end;
    ++at;
  }
  return longest;
}

std::string_view TokenIndex::Bytes(int32_t token) const {
  if (token < 0 || token + 1 >= std::ssize(bounds_)) return {};
  return std::string_view(bytes_).substr(bounds_[token], bounds_[token + 1] - bounds_[token]);
}

}  // namespace ropewalk::grammar
