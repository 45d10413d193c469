// Guesses that a sequence goes on as it did the last time that it ended in the same tokens.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "runtime/engine/request.h"

namespace ropewalk {

class PromptLookup {
 public:
  struct Guess {
    TokenId token = 0;
    double chance = 0;  // that it is right, if those before it are
  };

  explicit PromptLookup(std::span<const TokenId> prompt);

  // Takes the whole sequence. Each new token scores the guess that would have been made for it, so
  // the chances are learned without a draft being tried.
  void Follow(std::span<const TokenId> tokens);
  // For the token `depth` places after the first unknown one. Its chance is 0 if there is no match.
  Guess GuessAt(std::span<const TokenId> tokens, int depth) const;

 private:
  // Matches are looked for by their last 2 and their last 4 tokens.
  static constexpr std::array<int, 2> kGrams = {2, 4};
  static constexpr int kLongMatch = 16;

  static size_t KindOf(int match_length);
  // Notes where the last few tokens end, and switches to a longer match if they give one.
  void Index(std::span<const TokenId> tokens);

  // For the hash of a few tokens, the index that last followed them. Newer entries overwrite older.
  std::vector<int> followers_;
  int seen_ = 0;
  int source_ = 0;  // the index of the guess for the next token
  int match_length_ = 0;
  // For matches of at least 2, 4, 8 and 16 tokens.
  std::array<double, 4> hit_rates_ = {0.2, 0.4, 0.75, 0.9};
};

}  // namespace ropewalk
