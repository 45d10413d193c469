#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.h"
#include "runtime/text/tokenizer/tokenizer.h"

namespace ropewalk::text {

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

// Turns one output's tokens into text as they arrive. Every piece is whole UTF-8 characters. The
// pieces depend on the tokens alone, so a stream is resumed by pushing the tokens that were already
// sent and discarding their text. Not thread-safe; the tokenizer must outlive it.
class TextStream {
 public:
  // The output continues `prompt`: a SentencePiece token keeps its leading space unless the prompt
  // has no text. Stop strings must be UTF-8, and are not looked for in the prompt.
  TextStream(const Tokenizer& tokenizer, std::span<const int32_t> prompt,
             std::vector<std::string> stops = {}, DecodeOptions options = {});

  // The text that this token makes certain, which may be none. A stop string is left out.
  std::string Push(int32_t id);
  // The text that was held back; call it after the last token. This too can complete a stop string.
  std::string Finish();

  // Once this is true there is no more text.
  bool stopped() const { return stop_string().has_value(); }
  std::optional<std::string_view> stop_string() const { return stops_.match(); }

 private:
  std::string_view Visible(int32_t id) const;

  const Tokenizer* tokenizer_;
  DecodeOptions options_;
  bool strip_space_;
  Utf8Stream characters_;
  StopMatcher stops_;
};

}  // namespace ropewalk::text
