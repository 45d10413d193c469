// What happens to a text before it is split into words.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"

namespace ropewalk::text {

inline constexpr char kPlainByte = '.';
inline constexpr char kLiteralByte = 'L';

// Text with one of those two flags for each byte, so that literal ranges survive rewriting.
struct FlaggedText {
  std::string text;
  std::string flags;
};

inline bool HasLiteral(std::string_view flags) {
  return flags.find(kLiteralByte) != std::string_view::npos;
}

// What is written in place of a literal byte is literal. The text must be valid UTF-8.
StatusOr<FlaggedText> Normalize(std::span<const NormalizerStep> steps, FlaggedText input);

// Finds added tokens in text: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  struct Entry {
    std::string text;  // never empty
    AddedToken token;
    bool control = false;  // not to be read from literal bytes
  };

  struct Match {
    size_t begin = 0;  // with any space that the token strips
    size_t end = 0;
    int32_t id = 0;
  };

  AddedTokenFinder() = default;
  explicit AddedTokenFinder(std::vector<Entry> entries);

  // The matches are in order and do not overlap.
  std::vector<Match> FindAll(const FlaggedText& input, bool parse_special) const;

 private:
  const Entry* LongestAt(const FlaggedText& input, size_t at) const;

  std::vector<Entry> entries_;  // sorted by text, so that each prefix is a range
  std::bitset<256> first_bytes_;
};

}  // namespace ropewalk::text
