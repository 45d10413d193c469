// A context-free grammar over bytes, as a graph of expressions that may have cycles.
#pragma once

#include <bitset>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/text/grammar/budget.h"
#include "runtime/text/grammar/dfa.h"

namespace ropewalk::grammar {

using Expr = uint32_t;
using ByteSet = std::bitset<256>;

inline constexpr Expr kNever = 0;  // matches no text
inline constexpr Expr kEmpty = 1;  // matches the empty text

inline constexpr size_t kMaxWarnings = 16;

struct Node {
  enum class Kind : uint8_t { kEmpty, kByte, kSequence, kChoice, kRepeat, kCounter, kUnordered };
  Kind kind = Kind::kChoice;
  // Whether any text matches. A matcher stays out of the others, so it is never at a dead end.
  bool viable = false;
  // kByte: an index into byte_sets. kSequence: its two parts. kRepeat: `first` is what repeats.
  // kChoice and kCounter: the bounds of its run in `options`. kUnordered: an index into
  // `unordered`.
  uint32_t first = 0;
  uint32_t second = 0;
  Count count;
};

// One item or more, in any order, with a separator between them.
struct Unordered {
  std::vector<Expr> members;  // each comes at most once
  uint32_t required = 0;      // how many of the first members must come
  Expr extra = kNever;        // may come again and again, and counts as one towards the least
  Expr separator = kEmpty;
  Count count;
};

struct Grammar {
  std::span<const Expr> OptionsOf(const Node& choice) const {
    return std::span(options).subspan(choice.first, choice.second - choice.first);
  }

  std::vector<Node> nodes;
  std::vector<Expr> options;
  std::vector<ByteSet> byte_sets;
  std::vector<Unordered> unordered;
  Expr root = kNever;
  std::vector<std::string> warnings;  // one for each thing that was asked for and is not enforced
};

// No expression may reach itself with something left to match, unless a byte comes first. What
// repeats must not match the empty text.
class GrammarBuilder {
 public:
  GrammarBuilder();

  Expr Byte(uint8_t first, uint8_t last);
  Expr AnyByteOf(std::string_view bytes);
  Expr Text(std::string_view bytes);
  Expr Sequence(std::initializer_list<Expr> parts);
  Expr Choice(const std::vector<Expr>& options);
  Expr Optional(Expr expr) { return Choice({kEmpty, expr}); }
  Expr Repeat(Expr expr, Count count);
  // No item may match the empty text, and the separator must match some text.
  Expr InAnyOrder(Unordered items);

  // A choice whose options come later, so that they can refer to it.
  Expr Declare() { return Add({}); }
  void Define(Expr choice, const std::vector<Expr>& options);
  // Makes it a state of an automaton whose steps are counted. Each option is kEmpty, or a sequence
  // of a step and the next such state.
  void DefineCounter(Expr choice, const std::vector<Expr>& options, Count steps);

  // Sets Node::viable. Call it when all that is declared is defined.
  void FindViable();
  bool viable(Expr expr) const { return grammar_.nodes[expr].viable; }

  // Refuses a root that matches nothing.
  Grammar Finish(Expr root) &&;

  Budget& budget() { return budget_; }
  // Keeps the first kMaxWarnings, and then says that there are more.
  void Warn(std::string warning);

 private:
  Expr Add(Node node);
  Expr Byte(const ByteSet& bytes);

  Grammar grammar_;
  Budget budget_;
  std::unordered_map<ByteSet, Expr> bytes_;
  Expr settled_ = 0;  // FindViable has seen the nodes before this
};

}  // namespace ropewalk::grammar
