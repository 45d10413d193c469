#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/tokenizer/normalizer.h"
#include "runtime/text/tokenizer/tokenizer_spec.h"

namespace ropewalk {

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

}  // namespace ropewalk
