#include "runtime/text/grammar/dfa.h"

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/text/tokenizer/characters.h"

namespace ropewalk::grammar {
namespace {

using Categories = std::map<std::string_view, std::vector<CharRange>>;

Categories ReadCategories() {
  Categories categories;
  int32_t first = 0;
  for (int32_t code = 0; code <= static_cast<int32_t>(kLastCharacter); ++code) {
    if (code != kLastCharacter && utf8proc_category(code) == utf8proc_category(code + 1)) continue;
    const std::string_view name = utf8proc_category_string(code);
    const CharRange range{static_cast<char32_t>(first), static_cast<char32_t>(code)};
    categories[name].push_back(range);
    categories[name.substr(0, 1)].push_back(range);
    first = code + 1;
  }
  return categories;
}

using Pair = std::pair<uint32_t, uint32_t>;

Dfa Complement(const Dfa& dfa, Budget& budget) {
  constexpr uint32_t kOutside = kUnbounded;
  return Explore(uint32_t{0}, budget, [&](uint32_t id, const auto& add) {
    char32_t next = 0;
    if (id != kOutside) {
      for (const Dfa::Edge& edge : dfa.states[id].edges) {
        if (edge.on.first > next) add({next, edge.on.first - 1}, kOutside);
        add(edge.on, edge.to);
        next = edge.on.last + 1;
      }
    }
    if (next <= kLastCharacter) add({next, kLastCharacter}, kOutside);
    return id == kOutside || !dfa.states[id].accepts;
  });
}

// Whether the language is known to have no text longer than `most`. It looks only so far.
bool IsNoLongerThan(const Dfa& dfa, uint32_t most, Budget& budget) {
  constexpr uint32_t kFarthest = 256;
  std::vector<uint32_t> reached = {0};
  std::vector<uint32_t> seen_at(dfa.states.size());
  for (uint32_t length = 1; length <= std::min(most, kFarthest) + 1 && !reached.empty(); ++length) {
    for (const uint32_t id : std::exchange(reached, {})) {
      budget.Spend(1 + dfa.states[id].edges.size() / 8);
      for (const Dfa::Edge& edge : dfa.states[id].edges) {
        if (std::exchange(seen_at[edge.to], length) != length) reached.push_back(edge.to);
      }
    }
  }
  return reached.empty();
}

}  // namespace

CharSet::CharSet(std::vector<CharRange> ranges) {
  std::sort(ranges.begin(), ranges.end());
  for (const CharRange& range : ranges) {
    if (!ranges_.empty() && range.first <= ranges_.back().last + 1) {
      ranges_.back().last = std::max(ranges_.back().last, range.last);
    } else {
      ranges_.push_back(range);
    }
  }
}

std::optional<CharSet> CharSet::Category(std::string_view name) {
  static const Categories categories = ReadCategories();
  const auto found = categories.find(name);
  if (found == categories.end()) return std::nullopt;
  return CharSet(found->second);
}

CharSet CharSet::Complement() const {
  CharSet gaps;
  char32_t next = 0;
  for (const CharRange& range : ranges_) {
    if (range.first > next) gaps.ranges_.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) gaps.ranges_.push_back({next, kLastCharacter});
  return gaps;
}

CharSet CharSet::Without(const CharSet& other) const {
  std::vector<CharRange> outside = Complement().ranges_;
  outside.insert(outside.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(outside)).Complement();
}

bool CharSet::Contains(char32_t character) const {
  const auto range = std::ranges::lower_bound(ranges_, character, {}, &CharRange::last);
  return range != ranges_.end() && range->first <= character;
}

std::u32string CodePoints(std::string_view text) {
  std::u32string codes;
  for (; !text.empty(); text.remove_prefix(text::FirstCharacter(text).size())) {
    codes += static_cast<char32_t>(text::CodePoint(text::FirstCharacter(text)));
  }
  return codes;
}

bool Dfa::Matches(std::string_view text) const {
  const State* state = states.data();
  for (const char32_t character : CodePoints(text)) {
    const auto edge = std::ranges::partition_point(
        state->edges, [character](const Edge& e) { return e.on.last < character; });
    if (edge == state->edges.end() || edge->on.first > character) return false;
    state = &states[edge->to];
  }
  return state->accepts;
}

Dfa AnyText() { return WithAnyEnding({{{.accepts = true}}}); }

Dfa OneOf(std::span<const std::string> texts, Budget& budget) {
  // In sorted order, a text leaves the ones before it by the last edge of some state.
  std::vector<std::string_view> sorted(texts.begin(), texts.end());
  std::ranges::sort(sorted);
  Dfa trie;
  trie.states.emplace_back();
  for (const std::string_view text : sorted) {
    budget.Spend(4 + 4 * text.size());
    size_t at = 0;
    for (const char32_t character : CodePoints(text)) {
      if (trie.states[at].edges.empty() || trie.states[at].edges.back().on.last != character) {
        const auto added = static_cast<uint32_t>(trie.states.size());
        trie.states[at].edges.push_back({{character, character}, added});
        trie.states.emplace_back();
      }
      at = trie.states[at].edges.back().to;
    }
    trie.states[at].accepts = true;
  }
  return trie;
}

Dfa Intersect(const Dfa& a, const Dfa& b, Budget& budget) {
  return Explore(Pair(), budget, [&](Pair ids, const auto& add) {
    const Dfa::State& left = a.states[ids.first];
    const Dfa::State& right = b.states[ids.second];
    budget.Spend((left.edges.size() + right.edges.size()) / 4);
    auto x = left.edges.begin();
    auto y = right.edges.begin();
    while (x != left.edges.end() && y != right.edges.end()) {
      const CharRange both{std::max(x->on.first, y->on.first), std::min(x->on.last, y->on.last)};
      if (both.first <= both.last) add(both, {x->to, y->to});
      ++(x->on.last < y->on.last ? x : y);
    }
    return left.accepts && right.accepts;
  });
}

Dfa Unite(const Dfa& a, const Dfa& b, Budget& budget) {
  return Complement(Subtract(Complement(a, budget), b, budget), budget);
}

Dfa Subtract(const Dfa& a, const Dfa& b, Budget& budget) {
  return Intersect(a, Complement(b, budget), budget);
}

Dfa WithLength(const Dfa& dfa, Count length, Budget& budget) {
  if (length.most != kUnbounded && IsNoLongerThan(dfa, length.most, budget)) {
    length.most = kUnbounded;
  }
  return Explore(Pair(), budget, [&](Pair key, const auto& add) {
    const auto [id, read] = key;
    const uint32_t next = length.most == kUnbounded ? std::min(read + 1, length.least) : read + 1;
    if (next <= length.most) {
      for (const Dfa::Edge& edge : dfa.states[id].edges) add(edge.on, {edge.to, next});
    }
    return dfa.states[id].accepts && read >= length.least;
  });
}

Dfa WithAnyEnding(Dfa dfa) {
  const auto anything = static_cast<uint32_t>(dfa.states.size());
  dfa.states.push_back({.accepts = true});
  for (Dfa::State& state : dfa.states) {
    if (state.accepts) state.edges = {{{0, kLastCharacter}, anything}};
  }
  return dfa;
}

Dfa Shortest(Dfa dfa) {
  for (Dfa::State& state : dfa.states) {
    if (state.accepts) state.edges.clear();
  }
  return dfa;
}

void Trim(Dfa& dfa) {
  std::vector<std::vector<uint32_t>> sources(dfa.states.size());
  std::vector<uint32_t> pending;
  for (uint32_t id = 0; id < dfa.states.size(); ++id) {
    for (const Dfa::Edge& edge : dfa.states[id].edges) sources[edge.to].push_back(id);
    if (dfa.states[id].accepts) pending.push_back(id);
  }
  std::vector<bool> alive(dfa.states.size());
  while (!pending.empty()) {
    const uint32_t id = pending.back();
    pending.pop_back();
    if (alive[id]) continue;
    alive[id] = true;
    pending.insert(pending.end(), sources[id].begin(), sources[id].end());
  }
  for (Dfa::State& state : dfa.states) {
    std::erase_if(state.edges, [&](const Dfa::Edge& edge) { return !alive[edge.to]; });
  }
}

}  // namespace ropewalk::grammar
