#include "runtime/text/grammar/matcher.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/text/grammar/automaton.h"

namespace ropewalk::grammar {
namespace {

constexpr std::string_view kWhat = "the output's grammar";

}  // namespace

struct CompiledGrammar::Learned {
  Learned(const Grammar& grammar, const TokenIndex& tokens) : automaton(grammar, tokens) {}

  std::mutex mutex;
  Automaton automaton;
  std::atomic<size_t> bytes = 0;  // as of the last call's start; read without the lock
};

CompiledGrammar::CompiledGrammar(Grammar grammar, std::shared_ptr<const TokenIndex> tokens,
                                 size_t max_learned_bytes)
    : grammar_(std::move(grammar)),
      tokens_(std::move(tokens)),
      max_learned_bytes_(max_learned_bytes) {}

size_t CompiledGrammar::compiled_bytes() const {
  size_t exprs = grammar_.options.capacity();
  for (const Unordered& items : grammar_.unordered) exprs += items.members.capacity();
  return grammar_.nodes.capacity() * sizeof(Node) + exprs * sizeof(Expr) +
         grammar_.unordered.capacity() * sizeof(Unordered);
}

size_t CompiledGrammar::bytes() const {
  const std::lock_guard lock(mutex_);
  return compiled_bytes() + (learned_ ? learned_->bytes.load() : 0);
}

std::shared_ptr<CompiledGrammar::Learned> CompiledGrammar::Current() {
  const std::lock_guard lock(mutex_);
  if (!learned_ || learned_->bytes > max_learned_bytes_) {
    learned_ = std::make_shared<Learned>(grammar_, *tokens_);
  }
  return learned_;
}

Matcher::Matcher(std::shared_ptr<CompiledGrammar> grammar)
    : grammar_(std::move(grammar)), learned_(grammar_->Current()) {}

// What an automaton has done for others may leave it no room, so a new one has the last word.
template <typename Work>
auto Matcher::WithAutomaton(const Work& work) {
  return Guarded(kWhat, [&] {
    try {
      const std::unique_lock lock = LockWithRoom();
      return work(learned_->automaton);
    } catch (const TooComplex&) {
      const auto fresh =
          std::make_shared<CompiledGrammar::Learned>(grammar_->grammar_, grammar_->tokens());
      {
        const std::lock_guard lock(learned_->mutex);
        state_ = fresh->automaton.Import(learned_->automaton, state_);
      }
      learned_ = fresh;
      auto result = work(fresh->automaton);
      const std::lock_guard lock(grammar_->mutex_);
      grammar_->learned_ = fresh;
      return result;
    }
  });
}

StatusOr<Matcher> Matcher::Start(std::shared_ptr<CompiledGrammar> grammar) {
  Matcher matcher(std::move(grammar));
  return matcher.WithAutomaton([&](Automaton& automaton) {
    matcher.MoveTo(automaton.Start());
    return matcher;
  });
}

// Locks the automaton, after moving on to a newer one if this one is full.
std::unique_lock<std::mutex> Matcher::LockWithRoom() {
  const std::shared_ptr<CompiledGrammar::Learned> old = learned_;
  std::unique_lock old_lock(old->mutex);
  old->bytes = old->automaton.bytes();
  if (old->bytes <= grammar_->max_learned_bytes_) return old_lock;
  std::shared_ptr<CompiledGrammar::Learned> fresh = grammar_->Current();
  std::unique_lock lock(fresh->mutex);
  state_ = fresh->automaton.Import(old->automaton, state_);
  learned_ = std::move(fresh);
  return lock;
}

void Matcher::MoveTo(uint16_t state) {
  state_ = state;
  accepts_ = learned_->automaton.Accepts(state);
  can_go_on_ = learned_->automaton.CanGoOn(state);
}

Status Matcher::FillMask(std::span<uint32_t> mask) {
  const auto fill = [&](Automaton& automaton) {
    const Mask& allowed = automaton.AllowedTokens(state_);
    return std::copy_n(allowed.data(), std::min(allowed.size(), mask.size()), mask.data());
  };
  return WithAutomaton(fill).status();
}

StatusOr<bool> Matcher::Advance(std::string_view bytes) {
  return WithAutomaton([&](Automaton& automaton) {
    const Automaton::State next = automaton.After(state_, bytes);
    if (next != Automaton::kDead) MoveTo(next);
    return next != Automaton::kDead;
  });
}

std::string Matcher::ForcedText(size_t most_bytes) const {
  Matcher copy = *this;
  const auto find = [&](Automaton& automaton) {
    return automaton.ForcedText(copy.state_, most_bytes);
  };
  return copy.WithAutomaton(find).value_or("");
}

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
