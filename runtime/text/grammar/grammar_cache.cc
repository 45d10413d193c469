#include "runtime/text/grammar/grammar_cache.h"

#include <algorithm>
#include <utility>

namespace ropewalk::grammar {

StatusOr<std::shared_ptr<CompiledGrammar>> GrammarCache::Get(
    std::string key, const std::function<StatusOr<Grammar>()>& compile) {
  std::unique_lock lock(mutex_);
  if (std::shared_ptr<CompiledGrammar> known = Touch(key)) return known;
  lock.unlock();
  RW_ASSIGN_OR_RETURN(Grammar grammar, compile());
  std::call_once(indexed_, [this] { tokens_ = std::make_shared<TokenIndex>(tokenizer_, rows_); });
  lock.lock();
  if (std::shared_ptr<CompiledGrammar> known = Touch(key)) return known;
  entries_.push_front(
      {std::move(key), std::make_shared<CompiledGrammar>(std::move(grammar), tokens_)});
  Evict();
  return entries_.front().grammar;
}

std::shared_ptr<CompiledGrammar> GrammarCache::Touch(const std::string& key) {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, entry);
  Evict();  // grammars grow as they are used
  return entries_.front().grammar;
}

void GrammarCache::Evict() {
  size_t bytes = 0;
  size_t kept = 0;
  for (const Entry& entry : entries_) {
    bytes += entry.key.size() + entry.grammar->bytes();
    if (kept > 0 && (kept == kMaxEntries || bytes > max_bytes_)) break;
    ++kept;
  }
  entries_.resize(kept);
}

}  // namespace ropewalk::grammar
