// Guesses that a sequence goes on as it did the last time that it ended in the same tokens.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/engine/request.h"

namespace ropewalk::engine {

// The latest answers of each owner of pages. Owners never see each other's, since a right guess
// shows in an answer's timing.
class EarlierAnswers {
 public:
  static constexpr size_t kMostTokens = 1 << 14;  // of one owner
  static constexpr size_t kMostOwners = 64;
  using Tokens = std::shared_ptr<const std::vector<TokenId>>;

  // The end of the prompt is kept too, so that an answer's start can be found.
  void Add(const std::string& owner, std::span<const TokenId> tokens, int prompt_size);
  // May be null. Later answers do not change it.
  Tokens Of(const std::string& owner) const;

 private:
  struct Entry {
    std::string owner;
    Tokens tokens;
  };
  std::list<Entry> entries_;  // the newest first
};

class PromptLookup {
 public:
  struct Guess {
    TokenId token = 0;
    double chance = 0;  // that it is right, if those before it are
  };

  explicit PromptLookup(std::span<const TokenId> prompt, EarlierAnswers::Tokens earlier = nullptr);

  // Takes the whole sequence. Each new token scores the guess that would have been made for it, so
  // the chances are learned without a draft being tried.
  void Follow(std::span<const TokenId> tokens);
  // For the token `depth` places after the first unknown one. Its chance is 0 if there is no match.
  Guess GuessAt(std::span<const TokenId> tokens, int depth) const;

 private:
  // Matches are looked for by their last 2 and their last 4 tokens.
  static constexpr std::array<int, 2> kGrams = {2, 4};
  static constexpr int kLongMatch = 16;
  // The length of a match that goes on after an edit. If it holds, it counts as a fairly long one.
  static constexpr int kResumed = 1;

  static size_t KindOf(int match_length);
  static int Lengthened(int match_length, int by);
  // Indexes count through the earlier answers, and on through the sequence.
  TokenId At(std::span<const TokenId> tokens, int index) const;
  // Notes where the last few tokens end, and switches to a longer match if they give one.
  void Index(std::span<const TokenId> tokens);
  void Resume(std::span<const TokenId> tokens);

  EarlierAnswers::Tokens earlier_;
  int earlier_size_ = 0;
  // For the hash of a few tokens, the index that last followed them. Newer entries overwrite older.
  std::vector<int> followers_;
  int seen_ = 0;
  int source_ = 0;  // the index of the guess for the next token
  int match_length_ = 0;
  // Where the last long match broke off: the index of its wrong guess, and of the token that came.
  int broken_source_ = 0;
  int broken_at_ = -kLongMatch;
  // For resumed matches, and those of at least 2, 4, 8 and 16 tokens.
  std::array<double, 5> hit_rates_ = {0.5, 0.2, 0.55, 0.8, 0.92};
};

}  // namespace ropewalk::engine
