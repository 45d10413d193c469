#include "runtime/text/grammar/grammar.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

namespace ropewalk::grammar {

using Kind = Node::Kind;

GrammarBuilder::GrammarBuilder() { grammar_.nodes = {{Kind::kChoice}, {Kind::kEmpty}}; }

Expr GrammarBuilder::Add(Node node) {
  budget_.Spend(6);
  grammar_.nodes.push_back(node);
  return grammar_.nodes.size() - 1;
}

Expr GrammarBuilder::Byte(const ByteSet& bytes) {
  Expr& expr = bytes_[bytes];
  if (expr == kNever && bytes.any()) {
    expr = Add({.kind = Kind::kByte, .first = static_cast<uint32_t>(grammar_.byte_sets.size())});
    grammar_.byte_sets.push_back(bytes);
  }
  return expr;
}

Expr GrammarBuilder::Byte(uint8_t first, uint8_t last) {
  return Byte((~ByteSet() >> (255 - (last - first))) << first);
}

Expr GrammarBuilder::AnyByteOf(std::string_view bytes) {
  ByteSet set;
  for (const char byte : bytes) set.set(static_cast<uint8_t>(byte));
  return Byte(set);
}

Expr GrammarBuilder::Text(std::string_view bytes) {
  Expr rest = kEmpty;
  for (size_t i = bytes.size(); i-- > 0;) rest = Sequence({AnyByteOf(bytes.substr(i, 1)), rest});
  return rest;
}

Expr GrammarBuilder::Sequence(std::initializer_list<Expr> parts) {
  Expr rest = kEmpty;
  for (auto part = std::rbegin(parts); part != std::rend(parts); ++part) {
    if (*part == kNever) return kNever;
    if (*part == kEmpty) continue;
    rest = rest == kEmpty ? *part : Add({.kind = Kind::kSequence, .first = *part, .second = rest});
  }
  return rest;
}

Expr GrammarBuilder::Choice(const std::vector<Expr>& options) {
  if (options.size() == 1) return options[0];
  const Expr choice = Declare();
  Define(choice, options);
  return choice;
}

void GrammarBuilder::Define(Expr choice, const std::vector<Expr>& options) {
  budget_.Spend(options.size());
  grammar_.nodes[choice].first = grammar_.options.size();
  grammar_.options.insert(grammar_.options.end(), options.begin(), options.end());
  grammar_.nodes[choice].second = grammar_.options.size();
}

void GrammarBuilder::DefineCounter(Expr choice, const std::vector<Expr>& options, Count steps) {
  Define(choice, options);
  grammar_.nodes[choice].kind = Kind::kCounter;
  grammar_.nodes[choice].count = steps;
}

Expr GrammarBuilder::Repeat(Expr expr, Count count) {
  if (count.least > count.most) return kNever;
  return Add({.kind = Kind::kRepeat, .first = expr, .count = count});
}

Expr GrammarBuilder::InAnyOrder(Unordered items) {
  items.count.least = std::max({items.count.least, items.required, uint32_t{1}});
  if (items.count.least > std::min<size_t>(items.count.most, items.members.size() + 1)) {
    return kNever;
  }
  budget_.Spend(8 + items.members.size());
  const auto index = static_cast<uint32_t>(grammar_.unordered.size());
  grammar_.unordered.push_back(std::move(items));
  return Add({.kind = Kind::kUnordered, .first = index});
}

void GrammarBuilder::Warn(std::string warning) {
  std::vector<std::string>& warnings = grammar_.warnings;
  if (warnings.size() < kMaxWarnings)
    warnings.push_back(std::move(warning));
  else if (warnings.size() == kMaxWarnings)
    warnings.emplace_back("more is not enforced");
}

void GrammarBuilder::FindViable() {
  // Each new node waits for some of its parts: both of a sequence's, and any one of a choice's.
  std::vector<Node>& nodes = grammar_.nodes;
  const Expr first = std::exchange(settled_, nodes.size());
  struct Use {
    Expr part;
    Expr waiter;
    int64_t weight;
  };
  std::vector<int64_t> missing(nodes.size() - first);
  std::vector<Use> uses;
  std::vector<Expr> found;
  for (Expr id = first; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    const auto wait = [&](int64_t needed, std::span<const Expr> parts, int64_t weight = 1) {
      missing[id - first] += needed * weight;
      for (const Expr part : parts) {
        if (part >= first) uses.push_back({part, id, weight});
        if (nodes[part].viable) missing[id - first] -= weight;
      }
    };
    if (node.kind == Kind::kSequence) wait(2, std::array{node.first, node.second});
    if (node.kind == Kind::kChoice || node.kind == Kind::kCounter)
      wait(1, grammar_.OptionsOf(node));
    if (node.kind == Kind::kRepeat && node.count.least > 0) wait(1, {&node.first, 1});
    if (node.kind == Kind::kUnordered) {
      const Unordered& items = grammar_.unordered[node.first];
      const std::span<const Expr> members = items.members;
      // A required member outweighs all the others, so they cannot stand in for it.
      wait(items.required, members.first(items.required), std::ssize(members) + 2);
      wait(items.count.least - items.required, members.subspan(items.required));
      wait(0, {&items.extra, 1});
    }
    if (missing[id - first] <= 0) found.push_back(id);
  }
  std::ranges::sort(uses, {}, &Use::part);
  while (!found.empty()) {
    const Expr id = found.back();
    found.pop_back();
    nodes[id].viable = true;
    for (const Use& use : std::ranges::equal_range(uses, id, {}, &Use::part)) {
      int64_t& lack = missing[use.waiter - first];
      if (lack > 0 && lack <= use.weight) found.push_back(use.waiter);
      lack -= use.weight;
    }
  }
}

Grammar GrammarBuilder::Finish(Expr root) && {
  FindViable();
  if (!viable(root)) Refuse("no text can satisfy it");
  grammar_.root = root;
  return std::move(grammar_);
}

}  // namespace ropewalk::grammar
