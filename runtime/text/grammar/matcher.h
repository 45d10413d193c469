// Follows one output through a grammar, and says which tokens may come next.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "base/status.h"
#include "runtime/text/grammar/grammar.h"
#include "runtime/text/grammar/token_index.h"

namespace ropewalk::grammar {

// A grammar for one vocabulary, with what its matchers have worked out so far. Thread-safe.
class CompiledGrammar {
 public:
  static constexpr size_t kMaxLearnedBytes = size_t{16} << 20;

  // What has been worked out is dropped, and found again as needed, when it outgrows the limit.
  CompiledGrammar(Grammar grammar, std::shared_ptr<const TokenIndex> tokens,
                  size_t max_learned_bytes = kMaxLearnedBytes);

  const TokenIndex& tokens() const { return *tokens_; }
  const std::vector<std::string>& warnings() const { return grammar_.warnings; }
  size_t compiled_bytes() const;
  // With what has been worked out.
  size_t bytes() const;

 private:
  friend class Matcher;
  struct Learned;

  std::shared_ptr<Learned> Current();

  const Grammar grammar_;
  const std::shared_ptr<const TokenIndex> tokens_;
  const size_t max_learned_bytes_;
  mutable std::mutex mutex_;
  std::shared_ptr<Learned> learned_;
};

// Cheap to copy. One thread at a time may use each copy. Whatever it allows can be completed. An
// error means that the text so far can be read in too many ways to follow, and does not depend on
// what other matchers have done.
class Matcher {
 public:
  static StatusOr<Matcher> Start(std::shared_ptr<CompiledGrammar> grammar);

  // Overwrites `mask` with the visible tokens that may come next.
  Status FillMask(std::span<uint32_t> mask);
  // Moves past the bytes if they may come next, and says whether they may.
  StatusOr<bool> Advance(std::string_view bytes);
  StatusOr<bool> Allows(std::string_view bytes) const { return Matcher(*this).Advance(bytes); }
  // See Automaton::ForcedText. It is a guess, so what cannot be worked out gives none.
  std::string ForcedText(size_t most_bytes) const;

  bool accepts() const { return accepts_; }
  bool can_go_on() const { return can_go_on_; }
  const TokenIndex& tokens() const { return grammar_->tokens(); }

 private:
  explicit Matcher(std::shared_ptr<CompiledGrammar> grammar);

  template <typename Work>
  auto WithAutomaton(const Work& work);
  std::unique_lock<std::mutex> LockWithRoom();
  void MoveTo(uint16_t state);

  std::shared_ptr<CompiledGrammar> grammar_;
  std::shared_ptr<CompiledGrammar::Learned> learned_;
  uint16_t state_ = 0;
  bool accepts_ = false;
  bool can_go_on_ = false;
};

// One model's most recently used grammars. Thread-safe, and holds no lock while it compiles.
class GrammarCache {
 public:
  static constexpr size_t kMaxEntries = 256;
  static constexpr size_t kMaxBytes = size_t{128} << 20;

  // The tokenizer must outlive the cache, which indexes it when the first grammar comes.
  GrammarCache(const text::Tokenizer& tokenizer, int rows, size_t max_bytes)
      : tokenizer_(tokenizer), rows_(rows), max_bytes_(std::min(max_bytes, kMaxBytes)) {}

  // `key` has everything that the result of `compile` depends on.
  StatusOr<std::shared_ptr<CompiledGrammar>> Get(std::string key,
                                                 const std::function<StatusOr<Grammar>()>& compile);

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<CompiledGrammar> grammar;
  };

  std::shared_ptr<CompiledGrammar> Touch(const std::string& key);
  void Evict();

  const text::Tokenizer& tokenizer_;
  const int rows_;
  const size_t max_bytes_;
  std::once_flag indexed_;
  std::shared_ptr<const TokenIndex> tokens_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the newest first
};

}  // namespace ropewalk::grammar
