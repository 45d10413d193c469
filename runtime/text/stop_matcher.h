#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ropewalk {

// Passes on text that arrives in pieces, up to the first stop string to be completed (the longest,
// if several end together). How the text is cut makes no difference. Each stop string costs
// amortized constant time for each byte.
class StopMatcher {
 public:
  // Empty strings never match.
  explicit StopMatcher(std::vector<std::string> stops);

  // Holds back only a tail that is the start of a stop string. Gives nothing after a match.
  std::string Push(std::string_view text);
  // Releases that tail.
  std::string Finish();

  std::optional<std::string_view> match() const;

 private:
  // Knuth-Morris-Pratt state.
  struct Pattern {
    std::string text;
    std::vector<uint32_t> fallback;  // [i]: the longest proper border of text[0..i]
    size_t matched = 0;

    size_t Next(size_t state, char byte) const;
  };

  std::vector<Pattern> patterns_;
  std::optional<size_t> match_;
  std::string buffer_;
  size_t released_ = 0;  // bytes at the start of buffer_ that were already passed on
};

}  // namespace ropewalk
