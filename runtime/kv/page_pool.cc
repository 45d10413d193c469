#include "runtime/kv/page_pool.h"

#include <numeric>

namespace ropewalk::kv {

PagePool::PagePool(int pages) : pages_(pages), free_(pages) {
  std::iota(free_.rbegin(), free_.rend(), 0);
}

PageId PagePool::Find(const store::PageLabel& label) const {
  const auto entry = index_.find(label);
  return entry == index_.end() ? kNoPage : entry->second;
}

std::vector<PageId> PagePool::CachedNewestFirst() const {
  std::vector<PageId> cached;
  for (PageId page = newest_; page != kNoPage; page = pages_[page].older) cached.push_back(page);
  return cached;
}

PageId PagePool::Allocate() {
  if (free_.empty()) Discard(label(oldest_));
  const PageId page = free_.back();
  free_.pop_back();
  pages_[page] = {.references = 1};
  return page;
}

void PagePool::Acquire(PageId page) {
  if (pages_[page].references++ == 0) Unlink(page);
}

void PagePool::Release(PageId page) {
  pages_[page].lasting = true;
  ReleaseFleeting(page);
}

void PagePool::ReleaseFleeting(PageId page) {
  Page& state = pages_[page];
  if (--state.references > 0) return;
  if (state.label == nullptr) return free_.push_back(page);
  state.older = newest_;
  state.newer = kNoPage;
  (newest_ == kNoPage ? oldest_ : pages_[newest_].newer) = page;
  newest_ = page;
  ++cached_;
}

void PagePool::Unlink(PageId page) {
  const Page& state = pages_[page];
  (state.older == kNoPage ? oldest_ : pages_[state.older].newer) = state.newer;
  (state.newer == kNoPage ? newest_ : pages_[state.newer].older) = state.older;
  --cached_;
}

void PagePool::Label(PageId page, const store::PageLabel& label) {
  pages_[page].label = &index_.emplace(label, page).first->first;
}

void PagePool::Discard(const store::PageLabel& label) {
  const auto entry = index_.find(label);
  if (entry == index_.end()) return;
  const PageId page = entry->second;
  index_.erase(entry);
  pages_[page].label = nullptr;
  if (pages_[page].references > 0) return;
  Unlink(page);
  free_.push_back(page);
}

void PagePool::DiscardIfFleeting(const store::PageLabel& label) {
  const PageId page = Find(label);
  if (page != kNoPage && pages_[page].references == 0 && !pages_[page].lasting) Discard(label);
}

}  // namespace ropewalk::kv
