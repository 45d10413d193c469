// Gives sequences their pages, and keeps full pages for later sequences with the same prefix.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/kv/page_pool.h"
#include "runtime/kv/reach.h"
#include "runtime/kv/spill.h"

namespace ropewalk::kv {

struct PageTable {
  std::vector<PageId> pages;  // by position; kNoPage where out of reach
  int held = 0;
};

// What the recurrent layers remember after `position` tokens.
struct SavedState {
  int position = 0;
  std::vector<PageId> pages;
  bool published = false;  // others may find it, so it must not change
};

// One to go on from, and one to write.
inline constexpr int kStatesToRun = 2;

// A sequence, as far as the cache is concerned. Tokens are only ever added.
struct KvSequence {
  std::vector<int32_t> tokens;
  int prompt_size = 0;
  ShiftRule shift;
  // Sequences share pages only if this is equal.
  std::string owner;
  // The model's output is wanted from this token on, so those tokens cannot come from the cache.
  int first_output = std::numeric_limits<int>::max();

  // The cache's own.
  int num_computed = 0;                 // tokens whose keys and values are done
  int num_reused = 0;                   // of the prompt, that were never computed for this sequence
  int most_computed = 0;                // the highest that num_computed has been
  std::vector<PageTable> tables;        // for each group
  std::vector<store::PageKey> parents;  // of each page, as far as they have been needed
  // The first is at num_computed, unless that is 0. The rest are those of steps since, in order.
  std::vector<SavedState> states;
  std::vector<StateRun> state_runs;  // of the step that PlanStates last planned
  // While it waits for pages from a store, it is uncomputed and holds those that it has so far.
  PageReads reads;
  std::vector<PageId> gathered;

  bool waits_for_pages() const { return !reads.empty(); }
  int size() const { return static_cast<int>(tokens.size()); }
  int gap() const { return size() - num_computed; }
};

struct KvCacheOptions {
  int pages = 0;
  std::vector<int> windows = {0};  // for each group; 0 is full attention
  bool reuse = true;
  std::string fingerprint;
  std::unique_ptr<Spill> spill;  // optional
  int state_pages = 0;           // that one recurrent state takes
};

// Counts of pages.
struct KvEvents {
  int evicted = 0;
  int spilled = 0;
  int restored = 0;
};

class KvCache {
 public:
  explicit KvCache(KvCacheOptions options);

  const PagePool& pool() const { return pool_; }
  KvEvents TakeEvents() { return std::exchange(events_, {}); }

  // How many more pages are enough to compute the sequence's known tokens, a page at a time.
  int PagesMissing(const KvSequence& sequence) const;
  // How many of those are for recurrent states.
  int StatePagesMissing(const KvSequence& sequence) const;
  // How many pages Reuse would find in use by others, which therefore cost nothing.
  int PagesSharable(KvSequence& sequence) const;
  // How many pages Release would make available.
  int PagesHeldAlone(const KvSequence& sequence) const;

  // Skips the sequence ahead over the longest prefix that is cached or spilled. If a store is
  // slow, the sequence waits for pages, and a later call goes on.
  void Reuse(KvSequence& sequence);
  // The page that the sequence computes next, if its tokens are all known and it will be cached.
  std::optional<store::PageKey> NextPage(KvSequence& sequence) const;
  // Whether the sequence could skip that page, were another to compute it.
  static bool CanSkipNextPage(const KvSequence& sequence);

  // Adds pages for `tokens` positions, but no more than `most_pages`, which must be available.
  // Returns how many of the positions have pages.
  int Grow(KvSequence& sequence, int tokens, int most_pages);
  // Adds the recurrent states that a step from `first` to `end` writes, from the sequence's own
  // missing pages and then from `spare_pages`, which it lowers. Tokens from `sure` on may be taken
  // back. It fails only if those pages do not hold one state.
  bool PlanStates(KvSequence& sequence, int first, int end, int sure, int& spare_pages);
  // Notes that the first `computed` tokens are done, and lets go of pages that no later one reads.
  // With recurrent states, num_computed falls back to the last one within those tokens.
  void Advance(KvSequence& sequence, int computed);
  // Takes all its pages from the sequence, which is then uncomputed.
  void Release(KvSequence& sequence);
  // Keeps any other sequence from finding this one's pages.
  void Forget(KvSequence& sequence);

  // Writes the cached pages to the spill folder, if there is one.
  void SaveForRestart();

 private:
  using PlacedLabels = std::vector<std::pair<int, store::PageLabel>>;

  int groups() const { return static_cast<int>(windows_.size()); }
  store::PageLabel LabelOf(KvSequence& sequence, int page, int group) const;
  // Labels of what the token after the first `pages` pages reads, last page first.
  PlacedLabels LabelsInReach(KvSequence& sequence, int pages) const;
  // The most pages, up to `limit`, that the sequence can skip. 0 if it would gain nothing.
  int LongestPrefix(KvSequence& sequence, int limit, bool with_spill) const;
  // Returns false, and does nothing, unless all its reads are done.
  bool RestoreReads(KvSequence& sequence);
  // The pool has the labels' pages, and the sequence a reference to each.
  void SkipTo(KvSequence& sequence, int pages, const PlacedLabels& labels,
              std::span<const PageId> found);
  PageId Allocate();
  void Publish(KvSequence& sequence, int page, int group);
  void DropOutOfReach(KvSequence& sequence, int group);
  void PublishState(KvSequence& sequence, SavedState& state);
  // Keeps the last state within `computed` tokens, and returns its position, or 0.
  int SettleStates(KvSequence& sequence, int computed);

  PagePool pool_;
  std::vector<int> windows_;
  // A state's pages are labelled as those of further groups, at the page that it follows.
  int state_pages_;
  bool reuse_;
  std::string fingerprint_;
  std::unique_ptr<Spill> spill_;
  KvEvents events_;
};

}  // namespace ropewalk::kv
