// Which earlier tokens a token attends to, and so which pages a sequence must hold.
#pragma once

#include <algorithm>
#include <limits>

#include "kernels/ops/step.h"

namespace ropewalk::kv {

// Context shift. What a token sees depends on its index alone, so a replay gives the same bits.
struct ShiftRule {
  static constexpr int kNever = std::numeric_limits<int>::max();

  int context = kNever;  // the most tokens that one token sees, itself included
  int kept = 0;          // whole pages, and at least a page less than the context

  static constexpr int KeptFor(int keep) { return RoundUp(std::max(keep, 1), kPageTokens); }

  // Token `index` does not see this many tokens after the kept ones.
  constexpr int DroppedAt(int index) const {
    return index < context ? 0 : RoundUp(index + 1 - context, kPageTokens);
  }
  // The first token after `index` that drops more.
  constexpr int NextShiftAfter(int index) const { return context + DroppedAt(index); }
  // Whether the page's contents differ from those of a sequence that never shifts.
  constexpr bool Alters(int page) const { return (page + 1) * kPageTokens > context; }
};

// The pages of one group that token `index`, or any later token, reads.
struct Reach {
  // A window of 0 is full attention.
  constexpr Reach(const ShiftRule& shift, int window, int index)
      : head_end(shift.kept / kPageTokens),
        // Shifting brings a token back to within a page of the context's end, and no further.
        head_first(std::min(head_end,
                            FirstInWindow(window, std::min(index, shift.context - kPageTokens)))),
        tail_first(std::max(head_end + shift.DroppedAt(index) / kPageTokens,
                            FirstInWindow(window, index))) {}

  constexpr bool Has(int page) const {
    return page >= tail_first || (page >= head_first && page < head_end);
  }
  // The last page within reach that comes before `page`, or -1.
  constexpr int Before(int page) const {
    if (page > tail_first) return page - 1;
    const int head = std::min(page, head_end) - 1;
    return head >= head_first ? head : -1;
  }

  int head_end;
  int head_first;
  int tail_first;

 private:
  static constexpr int FirstInWindow(int window, int index) {
    return window == 0 ? 0 : std::max(0, index + 1 - window) / kPageTokens;
  }
};

// The most pages of one group that a token needs, if it sees at most `tokens` without the window.
constexpr int MostPagesInReach(int window, int tokens) {
  const int pages = DivideUp(tokens, kPageTokens);
  return window == 0 ? pages : std::min(pages, DivideUp(window, kPageTokens) + 2);
}

}  // namespace ropewalk::kv
