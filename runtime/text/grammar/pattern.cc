// A pattern becomes a nondeterministic automaton, and each set of its nodes a state of a Dfa.
#include "runtime/text/grammar/pattern.h"

#include <algorithm>
#include <set>
#include <utility>

namespace ropewalk::grammar {
namespace {

using enum Pattern::Kind;
using Nodes = std::vector<uint32_t>;

class Nfa {
 public:
  Nfa(const Pattern& pattern, Match match, Budget& budget) : budget_(budget) {
    nodes_.push_back({kSequence});
    if (match != Match::kWhole) matched_ = Build(skip_, kFinal);
    start_ = Build(pattern, matched_);
    if (match == Match::kAnywhere) start_ = Build(skip_, start_);
    seen_.resize(nodes_.size());
  }

  // A state is the nodes that the last character led to. Only the first has none.
  Dfa Determinize() {
    return Explore(Nodes(), budget_, [this](const Nodes& reached, const auto& add) {
      const bool first = reached.empty();
      const Nodes from = first ? Nodes{start_} : reached;
      Nodes readers = Follow(from, first, /*at_end=*/false);
      // After a match, nothing matters any more. This keeps the sets few.
      if (matched_ != kFinal && seen_[matched_] == round_) {
        add({0, kLastCharacter}, {matched_});
        return true;
      }
      Sweep(readers, add);
      Follow(from, first, /*at_end=*/true);
      return seen_[kFinal] == round_;
    });
  }

 private:
  static constexpr uint32_t kFinal = 0;

  struct Node {
    Pattern::Kind kind;
    Nodes next;
    const CharSet* characters = nullptr;
  };

  uint32_t Add(Node node) {
    budget_.Spend(12);
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  // Returns the node from which `pattern` leads to `next`.
  uint32_t Build(const Pattern& pattern, uint32_t next) {
    budget_.Spend(1);
    switch (pattern.kind) {
      case kSequence:
        for (size_t i = pattern.parts.size(); i-- > 0;) next = Build(pattern.parts[i], next);
        return next;
      case kChoice: {
        Nodes starts;
        for (const Pattern& part : pattern.parts) starts.push_back(Build(part, next));
        return Add({kChoice, std::move(starts)});
      }
      case kRepeat:
        return BuildRepeat(pattern.parts[0], pattern.count, next);
      case kAhead:
      case kNotAhead:
        Refuse("a lookahead is not supported, except right after a leading ^");
      default:
        return Add({pattern.kind, {next}, &pattern.characters});
    }
  }

  uint32_t BuildRepeat(const Pattern& part, Count count, uint32_t next) {
    uint32_t start = next;
    if (count.most == kUnbounded) {
      start = Add({kChoice});
      const uint32_t again = Build(part, start);
      nodes_[start].next = {again, next};
    } else {
      for (uint32_t i = count.least; i < count.most; ++i) {
        start = Add({kChoice, {Build(part, start), next}});
      }
    }
    for (uint32_t i = 0; i < count.least; ++i) start = Build(part, start);
    return start;
  }

  // Marks what can be reached without a character, and returns the nodes that read one.
  Nodes Follow(Nodes pending, bool at_start, bool at_end) {
    ++round_;
    Nodes readers;
    while (!pending.empty()) {
      budget_.Spend(1);
      const uint32_t id = pending.back();
      pending.pop_back();
      if (std::exchange(seen_[id], round_) == round_) continue;
      const Node& node = nodes_[id];
      if (node.kind == kCharacter) {
        readers.push_back(id);
      } else if ((node.kind != kStart || at_start) && (node.kind != kEnd || at_end)) {
        pending.insert(pending.end(), node.next.begin(), node.next.end());
      }
    }
    return readers;
  }

  // Cuts the alphabet wherever one of the readers' ranges opens or closes.
  template <typename AddEdge>
  void Sweep(const Nodes& readers, const AddEdge& add) {
    std::vector<std::pair<char32_t, uint32_t>> changes;
    for (const uint32_t id : readers) {
      budget_.Spend(4 * nodes_[id].characters->ranges().size());
      for (const CharRange& range : nodes_[id].characters->ranges()) {
        changes.emplace_back(range.first, id);
        changes.emplace_back(range.last + 1, id);
      }
    }
    std::ranges::sort(changes);
    std::set<uint32_t> open;
    for (size_t i = 0; i + 1 < changes.size(); ++i) {
      const auto [first, id] = changes[i];
      if (open.erase(id) == 0) open.insert(id);
      if (open.empty() || changes[i + 1].first == first) continue;
      budget_.Spend(open.size());
      Nodes reached;
      for (const uint32_t reader : open) reached.push_back(nodes_[reader].next[0]);
      std::ranges::sort(reached);
      reached.erase(std::unique(reached.begin(), reached.end()), reached.end());
      add({first, changes[i + 1].first - 1}, reached);
    }
  }

  const Pattern skip_{kRepeat, {{kCharacter, {}, CharSet::All()}}};
  Budget& budget_;
  std::vector<Node> nodes_;
  uint32_t matched_ = kFinal;
  uint32_t start_ = 0;
  std::vector<uint32_t> seen_;
  uint32_t round_ = 0;
};

// Takes out the lookaheads that apply at the start of the text.
std::vector<Pattern> TakeLookaheads(Pattern& pattern, bool anchored) {
  std::vector<Pattern> lookaheads;
  if (pattern.kind != kSequence) return lookaheads;
  for (Pattern& part : pattern.parts) {
    if (part.kind == kStart) {
      anchored = true;
    } else if (anchored && (part.kind == kAhead || part.kind == kNotAhead)) {
      lookaheads.push_back(std::exchange(part, {}));
    } else {
      break;
    }
  }
  return lookaheads;
}

}  // namespace

Dfa CompilePattern(std::string_view source, Match match, Budget& budget) {
  Pattern pattern = ParsePattern(source, budget);
  const std::vector<Pattern> lookaheads = TakeLookaheads(pattern, match != Match::kAnywhere);
  Dfa dfa = Nfa(pattern, match, budget).Determinize();
  for (const Pattern& lookahead : lookaheads) {
    const Dfa ahead = Nfa(lookahead.parts[0], Match::kStart, budget).Determinize();
    dfa = lookahead.kind == kAhead ? Intersect(dfa, ahead, budget) : Subtract(dfa, ahead, budget);
  }
  return dfa;
}

std::string EscapePattern(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("\\^$.|?*+()[]{}").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace ropewalk::grammar
