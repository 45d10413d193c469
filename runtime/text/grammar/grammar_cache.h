#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/text/grammar/matcher.h"

namespace ropewalk::grammar {

// One model's most recently used grammars. Thread-safe, and holds no lock while it compiles.
class GrammarCache {
 public:
  static constexpr size_t kMaxEntries = 256;
  static constexpr size_t kMaxBytes = size_t{128} << 20;

  // The tokenizer must outlive the cache, which indexes it when the first grammar comes.
  GrammarCache(const Tokenizer& tokenizer, int rows, size_t max_bytes = kMaxBytes)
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

  const Tokenizer& tokenizer_;
  const int rows_;
  const size_t max_bytes_;
  std::once_flag indexed_;
  std::shared_ptr<const TokenIndex> tokens_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the newest first
};

}  // namespace ropewalk::grammar
