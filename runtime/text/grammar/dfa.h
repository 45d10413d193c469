// Regular languages over code points. They are closed under intersection and complement, which is
// how a pattern meets a length, and how a key is kept apart from the declared ones.
#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/grammar/budget.h"

namespace ropewalk::grammar {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

struct CharRange {
  char32_t first = 0;
  char32_t last = 0;
  auto operator<=>(const CharRange&) const = default;
};

// A set of code points, as sorted ranges that do not touch.
class CharSet {
 public:
  CharSet() = default;
  CharSet(std::initializer_list<CharRange> ranges) : CharSet(std::vector(ranges)) {}
  explicit CharSet(std::vector<CharRange> ranges);

  static CharSet All() { return {{0, kLastCharacter}}; }
  // A general category of Unicode, such as L or Nd.
  static std::optional<CharSet> Category(std::string_view name);

  CharSet Complement() const;
  CharSet Without(const CharSet& other) const;
  bool Contains(char32_t character) const;

  const std::vector<CharRange>& ranges() const { return ranges_; }
  auto operator<=>(const CharSet&) const = default;

 private:
  std::vector<CharRange> ranges_;
};

// The text must be UTF-8.
std::u32string CodePoints(std::string_view text);

inline constexpr uint32_t kUnbounded = std::numeric_limits<uint32_t>::max();

struct Count {
  uint32_t least = 0;
  uint32_t most = kUnbounded;
  bool operator==(const Count&) const = default;
};

// A deterministic automaton that starts in state 0. A character without an edge is refused.
struct Dfa {
  struct Edge {
    CharRange on;
    uint32_t to = 0;
  };
  struct State {
    std::vector<Edge> edges;  // sorted and disjoint
    bool accepts = false;
  };

  bool Matches(std::string_view text) const;

  std::vector<State> states;
};

Dfa AnyText();
Dfa OneOf(std::span<const std::string> texts, Budget& budget);
Dfa Intersect(const Dfa& a, const Dfa& b, Budget& budget);
Dfa Unite(const Dfa& a, const Dfa& b, Budget& budget);
Dfa Subtract(const Dfa& a, const Dfa& b, Budget& budget);
Dfa WithLength(const Dfa& dfa, Count length, Budget& budget);
// The texts that start with one of the language's.
Dfa WithAnyEnding(Dfa dfa);
// Those of the language's texts that start with no shorter one.
Dfa Shortest(Dfa dfa);

// Drops the edges after which nothing is accepted.
void Trim(Dfa& dfa);

// Builds the automaton whose states are the keys that can be reached from `start`. `visit(key,
// add)` calls `add(range, next_key)` for each edge, in order, and returns whether the key accepts.
template <typename Key, typename Visit>
Dfa Explore(const Key& start, Budget& budget, const Visit& visit) {
  constexpr size_t kStateCost = 20;
  std::map<Key, uint32_t> ids = {{start, 0}};
  std::vector<const Key*> keys = {&ids.begin()->first};
  Dfa dfa;
  while (dfa.states.size() < keys.size()) {
    budget.Spend(kStateCost);
    std::vector<Dfa::Edge> edges;
    const auto add = [&](CharRange on, const Key& next) {
      budget.Spend(4);
      const auto [entry, added] = ids.try_emplace(next, keys.size());
      if (added) keys.push_back(&entry->first);
      if (!edges.empty() && edges.back().to == entry->second &&
          edges.back().on.last + 1 == on.first) {
        edges.back().on.last = on.last;
      } else {
        edges.push_back({on, entry->second});
      }
    };
    const bool accepts = visit(*keys[dfa.states.size()], add);
    dfa.states.push_back({std::move(edges), accepts});
  }
  Trim(dfa);
  return dfa;
}

}  // namespace ropewalk::grammar
