#include "runtime/engine/prompt_lookup.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace ropewalk::engine {
namespace {

constexpr int kMostIndexed = 1 << 16;
constexpr size_t kLeastSlots = 1 << 14;
// Of each new hit or miss in a rate.
constexpr double kLookupWeight = 1.0 / 24;
constexpr int kKeptPromptTokens = 4;
// The most tokens that an edit adds or removes, for a copy to be picked up at its first token
// after.
constexpr int kEditTokens = 6;
constexpr int kLeastResumedMatch = 6;

}  // namespace

void EarlierAnswers::Add(const std::string& owner, std::span<const TokenId> tokens,
                         int prompt_size) {
  if (std::ssize(tokens) < prompt_size + 2) return;
  tokens = tokens.subspan(std::max(prompt_size - kKeptPromptTokens, 0));
  tokens = tokens.last(std::min(tokens.size(), kMostTokens));
  auto joined = std::make_shared<std::vector<TokenId>>();
  if (const Tokens older = Of(owner)) {
    const auto kept = std::span(*older).last(std::min(older->size(), kMostTokens - tokens.size()));
    joined->reserve(kept.size() + tokens.size());
    joined->assign(kept.begin(), kept.end());
  }
  joined->insert(joined->end(), tokens.begin(), tokens.end());
  entries_.remove_if([&](const Entry& entry) { return entry.owner == owner; });
  entries_.push_front({owner, std::move(joined)});
  if (entries_.size() > kMostOwners) entries_.pop_back();
}

EarlierAnswers::Tokens EarlierAnswers::Of(const std::string& owner) const {
  const auto found = std::ranges::find(entries_, owner, &Entry::owner);
  return found != entries_.end() ? found->tokens : nullptr;
}

PromptLookup::PromptLookup(std::span<const TokenId> prompt, EarlierAnswers::Tokens earlier)
    : earlier_(std::move(earlier)),
      earlier_size_(earlier_ != nullptr ? static_cast<int>(earlier_->size()) : 0) {
  const int end = earlier_size_ + static_cast<int>(prompt.size());
  const int indexed = std::min(end, kMostIndexed);
  followers_.resize(std::max(kLeastSlots, std::bit_ceil(size_t{4} * indexed)));
  for (seen_ = end - indexed; seen_ < end;) {
    // No match can be longer, so until the last token none is looked for.
    match_length_ = ++seen_ < end ? kLongMatch : 0;
    Index(prompt);
  }
}

size_t PromptLookup::KindOf(int match_length) {
  return std::bit_width(static_cast<unsigned>(std::min(match_length, kLongMatch))) - 1;
}

int PromptLookup::Lengthened(int match_length, int by) {
  return by + (match_length == kResumed && by > 0 ? kLeastResumedMatch : match_length);
}

TokenId PromptLookup::At(std::span<const TokenId> tokens, int index) const {
  return index < earlier_size_ ? (*earlier_)[index] : tokens[index - earlier_size_];
}

void PromptLookup::Index(std::span<const TokenId> tokens) {
  uint64_t hash = 0;
  int hashed = 0;
  for (const int gram : kGrams) {
    if (seen_ < gram) break;
    while (hashed < gram) hash = (hash + At(tokens, seen_ - ++hashed) + 1) * 0x9E3779B97F4A7C15;
    int& slot = followers_[hash >> 32 & (followers_.size() - 1)];
    const int follower = std::exchange(slot, seen_);
    // The shorter gram may just have taken the same slot, and an end is no match for itself.
    if (follower == seen_ || match_length_ >= kLongMatch) continue;
    int length = 0;
    while (length < std::min(follower, kLongMatch) &&
           At(tokens, follower - 1 - length) == At(tokens, seen_ - 1 - length)) {
      ++length;
    }
    if (length >= gram && length > match_length_) {
      source_ = follower;
      match_length_ = length;
    }
  }
}

// The newest token is looked for just after the break. If it is the first since then and is not
// there, it is taken to stand for the one that was guessed.
void PromptLookup::Resume(std::span<const TokenId> tokens) {
  const int added = seen_ - broken_at_;
  if (match_length_ > 0 || added > kEditTokens) return;
  int found = added == 1 ? broken_source_ : -1;
  for (int i = std::min(broken_source_ + kEditTokens, seen_ - 2); i >= broken_source_; --i) {
    if (At(tokens, i) == At(tokens, seen_ - 1)) found = i;
  }
  if (found < 0) return;
  source_ = found + 1;
  match_length_ = kResumed;
}

void PromptLookup::Follow(std::span<const TokenId> tokens) {
  while (seen_ < earlier_size_ + std::ssize(tokens)) {
    if (match_length_ > 0) {
      const bool hit = At(tokens, source_) == At(tokens, seen_);
      double& rate = hit_rates_[KindOf(match_length_)];
      rate += ((hit ? 1 : 0) - rate) * kLookupWeight;
      if (!hit && match_length_ >= kLeastResumedMatch) {
        broken_source_ = source_;
        broken_at_ = seen_;
      }
      match_length_ = hit ? Lengthened(match_length_, 1) : 0;
      ++source_;
    }
    ++seen_;
    Resume(tokens);
    Index(tokens);
  }
}

PromptLookup::Guess PromptLookup::GuessAt(std::span<const TokenId> tokens, int depth) const {
  if (match_length_ == 0) return {};
  // A copy that catches up with the end goes on by copying itself.
  return {At(tokens, source_ + depth % (seen_ - source_)),
          hit_rates_[KindOf(Lengthened(match_length_, depth))]};
}

}  // namespace ropewalk::engine
