// The part of KvCache that keeps recurrent states. A state cannot be wound back, so a sequence goes
// on only from a position at which one was saved.
#include <algorithm>

#include "runtime/kv/kv_cache.h"

namespace ropewalk::kv {
namespace {

// A state is as large as a thousand tokens' keys and values, so far into a prompt few are kept.
constexpr int kNearInterval = 256;
constexpr int kFarInterval = 2048;
// A chat's next turn may differ in the last tokens of this one's prompt, which open the answer.
constexpr int kOpeningTokens = 8;

bool IsSnapshot(const KvSequence& sequence, int position) {
  if (position == (sequence.prompt_size - kOpeningTokens) / kPageTokens * kPageTokens) return true;
  const bool near = position < kFarInterval || position > sequence.prompt_size - 2 * kNearInterval;
  return position % (near ? kNearInterval : kFarInterval) == 0;
}

}  // namespace

int KvCache::StatePagesMissing(const KvSequence& sequence) const {
  return std::max(0, kStatesToRun - static_cast<int>(sequence.states.size())) * state_pages_;
}

bool KvCache::PlanStates(KvSequence& sequence, int first, int end, int sure, int& spare_pages) {
  if (state_pages_ == 0) return true;
  std::vector<SavedState>& states = sequence.states;
  // The state that the step starts from is written over, unless there may be a way back to it.
  const int heir = first > sure ? end : std::min(sure, end);
  const bool inherits = !states.empty() && !states.back().published && heir > first;
  int budget = spare_pages + StatePagesMissing(sequence);
  std::vector<int> positions;
  for (int position = end; position > first; --position) {
    const bool is_free = inherits && position == heir;
    const bool is_wanted = position == end || position == sure || position == sequence.size() ||
                           (reuse_ && IsSnapshot(sequence, position));
    if (is_free || (is_wanted && budget >= state_pages_)) {
      positions.push_back(position);
      budget -= is_free ? 0 : state_pages_;
    } else if (position == end) {
      return false;
    }
  }
  spare_pages = std::min(spare_pages, budget);

  const PageId* from = states.empty() ? nullptr : states.back().pages.data();
  std::vector<PageId> inherited;
  if (inherits) {
    inherited = std::move(states.back().pages);
    states.pop_back();
  }
  sequence.state_runs.clear();
  for (auto position = positions.rbegin(); position != positions.rend(); ++position) {
    std::vector<PageId>& pages = states.emplace_back(SavedState{*position}).pages;
    if (*position == heir) pages.swap(inherited);
    while (std::ssize(pages) < state_pages_) pages.push_back(Allocate());
    sequence.state_runs.push_back({*position - first, from, pages.data()});
    from = pages.data();
    first = *position;
  }
  return true;
}

void KvCache::PublishState(KvSequence& sequence, SavedState& state) {
  state.published = true;
  // An answer's older states would crowd everything else out.
  const int older = state.position - 2 * kNearInterval;
  for (int i = 0; i < state_pages_; ++i) {
    const store::PageLabel label =
        LabelOf(sequence, state.position / kPageTokens - 1, groups() + i);
    if (pool_.Find(label) == kNoPage) pool_.Label(state.pages[i], label);
    if (older > sequence.prompt_size && older % kFarInterval != 0) {
      pool_.Discard(LabelOf(sequence, older / kPageTokens - 1, groups() + i));
    }
  }
}

int KvCache::SettleStates(KvSequence& sequence, int computed) {
  std::vector<SavedState> states = std::exchange(sequence.states, {});
  const auto beyond = std::ranges::upper_bound(states, computed, {}, &SavedState::position);
  for (auto state = states.begin(); state != states.end(); ++state) {
    if (reuse_ && state < beyond && !state->published && IsSnapshot(sequence, state->position)) {
      PublishState(sequence, *state);
    }
    if (state + 1 == beyond) {
      sequence.states.push_back(std::move(*state));
    } else {
      for (const PageId page : state->pages) pool_.Release(page);
    }
  }
  return sequence.states.empty() ? 0 : sequence.states[0].position;
}

}  // namespace ropewalk::kv
