#include "runtime/engine/drafters.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace ropewalk::engine {
namespace {

constexpr int kMostIndexed = 1 << 16;
constexpr size_t kLeastSlots = 1 << 14;
// Of each new hit or miss in a rate.
constexpr double kLookupWeight = 1.0 / 32;

uint64_t Hash(std::span<const TokenId> tokens) {
  uint64_t hash = tokens.size();
  for (const TokenId token : tokens) hash = (hash + token + 1) * 0x9E3779B97F4A7C15;
  return hash >> 32;
}

}  // namespace

PromptLookup::PromptLookup(std::span<const TokenId> prompt) {
  const int size = static_cast<int>(prompt.size());
  const int indexed = std::min(size, kMostIndexed);
  followers_.resize(std::max(kLeastSlots, std::bit_ceil(size_t{4} * indexed)));
  for (seen_ = size - indexed; seen_ < size;) {
    match_length_ = 0;
    Index(prompt.first(++seen_));
  }
}

size_t PromptLookup::KindOf(int match_length) {
  return std::bit_width(static_cast<unsigned>(std::min(match_length, kLongMatch))) - 2;
}

void PromptLookup::Index(std::span<const TokenId> tokens) {
  const int end = static_cast<int>(tokens.size());
  for (const int gram : kGrams) {
    if (end < gram) break;
    int& follower = followers_[Hash(tokens.last(gram)) & (followers_.size() - 1)];
    // The shorter gram has just taken the same slot, and an end is no match for itself.
    if (follower == end) continue;
    int length = 0;
    while (length < std::min(follower, kLongMatch) &&
           tokens[follower - 1 - length] == tokens[end - 1 - length]) {
      ++length;
    }
    if (length >= gram && length > match_length_) {
      source_ = follower;
      match_length_ = length;
    }
    follower = end;
  }
}

void PromptLookup::Follow(std::span<const TokenId> tokens) {
  while (seen_ < std::ssize(tokens)) {
    if (match_length_ > 0) {
      const bool hit = tokens[source_++] == tokens[seen_];
      double& rate = hit_rates_[KindOf(match_length_)];
      rate += ((hit ? 1 : 0) - rate) * kLookupWeight;
      match_length_ = hit ? match_length_ + 1 : 0;
    }
    Index(tokens.first(++seen_));
  }
}

PromptLookup::Guess PromptLookup::GuessAt(std::span<const TokenId> tokens, int depth) const {
  if (match_length_ == 0) return {};
  // A copy that catches up with the end goes on by copying itself.
  return {tokens[source_ + depth % (seen_ - source_)], hit_rates_[KindOf(match_length_ + depth)]};
}

}  // namespace ropewalk::engine
