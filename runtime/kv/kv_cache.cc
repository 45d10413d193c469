#include "runtime/kv/kv_cache.h"

#include <algorithm>

namespace ropewalk::kv {
namespace {

// A chat's next turn repeats this one up to the end of its prompt or of its output, give or take a
// few tokens of the template. This many pages allow for those.
constexpr int kSlackPages = 3;

// The last token is always computed, because its logits are not cached.
int SkippablePages(const KvSequence& sequence) {
  return std::min(sequence.first_output, sequence.size() - 1) / kPageTokens;
}

// Whether a page that has gone out of reach may serve another request. If every shifted page were
// cached, one endless answer would flush the whole cache.
bool WorthKeeping(const KvSequence& sequence, int window, int page) {
  if (!sequence.shift.Alters(page)) return true;
  const int prompt_pages = sequence.prompt_size / kPageTokens;
  const int near_prompt_end = std::max(0, prompt_pages - kSlackPages) * kPageTokens;
  return page < prompt_pages && Reach(sequence.shift, window, near_prompt_end).Has(page);
}

}  // namespace

KvCache::KvCache(KvCacheOptions options)
    : pool_(options.pages),
      windows_(std::move(options.windows)),
      state_pages_(options.state_pages),
      reuse_(options.reuse),
      fingerprint_(std::move(options.fingerprint)),
      spill_(std::move(options.spill)) {}

int KvCache::PagesMissing(const KvSequence& sequence) const {
  const int seen = std::min(sequence.size(), sequence.shift.context);
  int missing = StatePagesMissing(sequence);
  for (int group = 0; group < groups(); ++group) {
    const int held = sequence.tables.empty() ? 0 : sequence.tables[group].held;
    missing += std::max(0, MostPagesInReach(windows_[group], seen) - held);
  }
  return std::max(0, missing - static_cast<int>(sequence.gathered.size()));
}

int KvCache::PagesSharable(KvSequence& sequence) const {
  const int pages = LongestPrefix(sequence, SkippablePages(sequence), /*with_spill=*/false);
  int sharable = 0;
  for (const auto& [page, label] : LabelsInReach(sequence, pages)) {
    sharable += pool_.references(pool_.Find(label)) > 0 ? 1 : 0;
  }
  return sharable;
}

int KvCache::PagesHeldAlone(const KvSequence& sequence) const {
  int alone = 0;
  for (const PageTable& table : sequence.tables) {
    for (const PageId page : table.pages) {
      alone += page != kNoPage && pool_.references(page) == 1 ? 1 : 0;
    }
  }
  for (const SavedState& state : sequence.states) {
    for (const PageId page : state.pages) alone += pool_.references(page) == 1 ? 1 : 0;
  }
  for (const PageId page : sequence.gathered) alone += pool_.references(page) == 1 ? 1 : 0;
  return alone;
}

store::PageLabel KvCache::LabelOf(KvSequence& sequence, int page, int group) const {
  std::vector<store::PageKey>& parents = sequence.parents;
  const auto label_of = [&](int index, int in_group) {
    store::PageLabel label = {parents[index], in_group,
                              sequence.shift.Alters(index) ? sequence.shift.kept : 0};
    std::copy_n(sequence.tokens.begin() + int64_t{index} * kPageTokens, kPageTokens,
                label.tokens.begin());
    return label;
  };
  if (parents.empty()) parents.push_back(store::PageKey::Of(fingerprint_ + '\n' + sequence.owner));
  for (int last = static_cast<int>(parents.size()) - 1; last < page; ++last) {
    parents.push_back(label_of(last, 0).Key());
  }
  return label_of(page, group);
}

KvCache::PlacedLabels KvCache::LabelsInReach(KvSequence& sequence, int pages) const {
  PlacedLabels labels;
  for (int group = 0; group < groups(); ++group) {
    const Reach reach(sequence.shift, windows_[group], pages * kPageTokens);
    for (int page = reach.Before(pages); page >= 0; page = reach.Before(page)) {
      labels.emplace_back(page, LabelOf(sequence, page, group));
    }
  }
  for (int i = 0; i < state_pages_ && pages > 0; ++i) {
    labels.emplace_back(pages - 1, LabelOf(sequence, pages - 1, groups() + i));
  }
  std::ranges::sort(labels, [](const auto& a, const auto& b) { return a.first > b.first; });
  return labels;
}

int KvCache::LongestPrefix(KvSequence& sequence, int limit, bool with_spill) const {
  if (!reuse_) return 0;
  const auto lacks = [&](int page, int group) {
    const store::PageLabel label = LabelOf(sequence, page, group);
    return pool_.Find(label) == kNoPage && !(with_spill && spill_->Has(label));
  };
  const auto first_hole = [&](int pages) {
    // States and windowed groups are the quickest to rule a prefix out.
    for (int i = 0; i < state_pages_; ++i) {
      if (lacks(pages - 1, groups() + i)) return pages - 1;
    }
    for (int group = groups() - 1; group >= 0; --group) {
      const Reach reach(sequence.shift, windows_[group], pages * kPageTokens);
      for (int page = reach.Before(pages); page >= 0; page = reach.Before(page)) {
        if (lacks(page, group)) return page;
      }
    }
    return pages;
  };
  // Reach only moves on, so every shorter prefix that has the hole in it needs that page too.
  for (int pages = limit; pages * kPageTokens > sequence.num_computed;) {
    const int hole = first_hole(pages);
    if (hole == pages) return pages;
    pages = hole;
  }
  return 0;
}

void KvCache::Reuse(KvSequence& sequence) {
  for (bool with_spill = spill_ != nullptr; RestoreReads(sequence);) {
    const int pages = LongestPrefix(sequence, SkippablePages(sequence), with_spill);
    if (pages == 0) return sequence.gathered.empty() ? void() : Release(sequence);
    const PlacedLabels labels = LabelsInReach(sequence, pages);
    std::vector<PageId> found;
    std::vector<store::PageLabel> lacking;
    int needed = 0;
    for (const auto& [page, label] : labels) {
      const PageId id = pool_.Find(label);
      id != kNoPage ? found.push_back(id) : lacking.push_back(label);
      needed += id == kNoPage || pool_.references(id) == 0 ? 1 : 0;
    }
    if (!lacking.empty() && needed > pool_.available()) {
      with_spill = false;
      continue;
    }
    // What is in the pool is held first, so that restoring the rest cannot evict it.
    for (const PageId page : found) pool_.Acquire(page);
    Release(sequence);
    if (lacking.empty()) return SkipTo(sequence, pages, labels, found);
    sequence.gathered = std::move(found);
    std::ranges::reverse(lacking);
    sequence.reads = spill_->Read(lacking);
  }
}

bool KvCache::RestoreReads(KvSequence& sequence) {
  if (!std::ranges::all_of(sequence.reads, [](const auto& read) { return read->done.load(); })) {
    return false;
  }
  for (const auto& read : std::exchange(sequence.reads, {})) {
    if (read->record == nullptr) {
      spill_->Remove(read->label);
    } else if (pool_.Find(read->label) == kNoPage && pool_.available() > 0) {
      const PageId page = sequence.gathered.emplace_back(Allocate());
      spill_->Restore(*read, page);
      pool_.Label(page, read->label);
      ++events_.restored;
    }
  }
  return true;
}

void KvCache::SkipTo(KvSequence& sequence, int pages, const PlacedLabels& labels,
                     std::span<const PageId> found) {
  sequence.tables.assign(groups(), {std::vector(pages, kNoPage)});
  if (state_pages_ > 0) {
    sequence.states.push_back({pages * kPageTokens, std::vector<PageId>(state_pages_), true});
  }
  for (size_t i = 0; i < labels.size(); ++i) {
    const auto& [page, label] = labels[i];
    if (const int part = label.group - groups(); part >= 0) {
      sequence.states[0].pages[part] = found[i];
      continue;
    }
    PageTable& table = sequence.tables[label.group];
    table.pages[page] = found[i];
    ++table.held;
  }
  sequence.num_computed = pages * kPageTokens;
  sequence.num_reused +=
      std::max(0, std::min(sequence.num_computed, sequence.prompt_size) - sequence.most_computed);
  sequence.most_computed = std::max(sequence.most_computed, sequence.num_computed);
}

PageId KvCache::Allocate() {
  if (const PageId evicted = pool_.NextEvicted(); evicted != kNoPage) {
    ++events_.evicted;
    if (spill_ != nullptr && spill_->Save(pool_.label(evicted), evicted)) ++events_.spilled;
  }
  return pool_.Allocate();
}

std::optional<store::PageKey> KvCache::NextPage(KvSequence& sequence) const {
  const int page = sequence.num_computed / kPageTokens;
  if (!reuse_ || page >= (sequence.size() - 1) / kPageTokens) return std::nullopt;
  return LabelOf(sequence, page, 0).Key();
}

bool KvCache::CanSkipNextPage(const KvSequence& sequence) {
  return sequence.num_computed / kPageTokens < SkippablePages(sequence);
}

int KvCache::Grow(KvSequence& sequence, int tokens, int most_pages) {
  sequence.tables.resize(groups());
  const int had = static_cast<int>(sequence.tables[0].pages.size());
  const int pages = std::clamp(DivideUp(tokens, kPageTokens), had, had + most_pages / groups());
  for (int page = had; page < pages; ++page) {
    for (PageTable& table : sequence.tables) {
      table.pages.push_back(Allocate());
      ++table.held;
    }
  }
  return std::min(tokens, pages * kPageTokens);
}

void KvCache::Advance(KvSequence& sequence, int computed) {
  const int first_new = std::exchange(sequence.num_computed, computed) / kPageTokens;
  sequence.most_computed = std::max(sequence.most_computed, computed);
  for (int page = first_new; reuse_ && page < computed / kPageTokens; ++page) {
    for (int group = 0; group < groups(); ++group) Publish(sequence, page, group);
  }
  if (state_pages_ > 0) sequence.num_computed = computed = SettleStates(sequence, computed);
  for (int group = 0; group < std::ssize(sequence.tables); ++group) {
    PageTable& table = sequence.tables[group];
    // These were for drafts that missed.
    for (; std::ssize(table.pages) > DivideUp(computed, kPageTokens); table.pages.pop_back()) {
      pool_.Release(table.pages.back());
      --table.held;
    }
    DropOutOfReach(sequence, group);
  }
}

void KvCache::Publish(KvSequence& sequence, int page, int group) {
  const store::PageLabel label = LabelOf(sequence, page, group);
  PageId& own = sequence.tables[group].pages[page];
  const PageId twin = pool_.Find(label);
  if (twin == kNoPage) return pool_.Label(own, label);
  // The two hold the same bits, so one is enough.
  pool_.Acquire(twin);
  pool_.Release(std::exchange(own, twin));
}

void KvCache::DropOutOfReach(KvSequence& sequence, int group) {
  PageTable& table = sequence.tables[group];
  const int window = windows_[group];
  const auto drop = [&](int first, int end) {
    end = std::min(end, static_cast<int>(table.pages.size()));
    int page = end;
    for (; page > first && table.pages[page - 1] != kNoPage; --page, --table.held) {
      const PageId dropped = std::exchange(table.pages[page - 1], kNoPage);
      WorthKeeping(sequence, window, page - 1) ? pool_.Release(dropped)
                                               : pool_.ReleaseFleeting(dropped);
    }
    for (page = std::max(page, kSlackPages); reuse_ && page < end; ++page) {
      pool_.DiscardIfFleeting(LabelOf(sequence, page - kSlackPages, group));
    }
  };
  const Reach reach(sequence.shift, window, sequence.num_computed);
  drop(reach.head_end, reach.tail_first);
  drop(0, reach.head_first);
}

void KvCache::Release(KvSequence& sequence) {
  for (const SavedState& state : std::exchange(sequence.states, {})) {
    for (const PageId page : state.pages) pool_.Release(page);
  }
  // Last pages first, so that they are evicted first: they are no use without those before them.
  for (size_t page = sequence.tables.empty() ? 0 : sequence.tables[0].pages.size(); page-- > 0;) {
    for (const PageTable& table : sequence.tables) {
      if (table.pages[page] != kNoPage) pool_.Release(table.pages[page]);
    }
  }
  for (const PageId page : std::exchange(sequence.gathered, {})) pool_.Release(page);
  sequence.reads.clear();
  sequence.tables.clear();
  sequence.num_computed = 0;
}

void KvCache::Forget(KvSequence& sequence) {
  for (int page = 0; page < sequence.most_computed / kPageTokens; ++page) {
    for (int group = 0; group < groups() + state_pages_; ++group) {
      pool_.Discard(LabelOf(sequence, page, group));
    }
  }
}

void KvCache::SaveForRestart() {
  if (spill_ != nullptr) spill_->SaveForRestart(pool_);
}

}  // namespace ropewalk::kv
