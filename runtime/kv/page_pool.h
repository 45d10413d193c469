// The state of each page of the KV cache. The pages' contents are the backend's business.
#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/kv/store/page_label.h"

namespace ropewalk::kv {

inline constexpr PageId kNoPage = -1;

// A page is used while it has references. After that it is cached if it has a label, or else free.
class PagePool {
 public:
  explicit PagePool(int pages);
  PagePool(PagePool&&) = default;
  PagePool& operator=(PagePool&&) = default;

  int size() const { return static_cast<int>(pages_.size()); }
  int cached() const { return cached_; }
  int available() const { return static_cast<int>(free_.size()) + cached_; }
  int used() const { return size() - available(); }

  int references(PageId page) const { return pages_[page].references; }
  const store::PageLabel& label(PageId page) const { return *pages_[page].label; }
  PageId Find(const store::PageLabel& label) const;
  // The cached page that the next Allocate would evict, or kNoPage.
  PageId NextEvicted() const { return free_.empty() ? oldest_ : kNoPage; }
  std::vector<PageId> CachedNewestFirst() const;

  // A page must be available. It comes with one reference.
  PageId Allocate();
  void Acquire(PageId page);
  void Release(PageId page);
  // The same, but unless some holder calls Release, DiscardIfFleeting can free the page.
  void ReleaseFleeting(PageId page);

  // The page must be used and have no label, and the label must be new.
  void Label(PageId page, const store::PageLabel& label);
  // No one finds the page any more. Its holders keep it.
  void Discard(const store::PageLabel& label);
  void DiscardIfFleeting(const store::PageLabel& label);

 private:
  struct Page {
    const store::PageLabel* label = nullptr;  // a key of index_
    int references = 0;
    bool lasting = false;
    // Links among the cached pages.
    PageId older = kNoPage;
    PageId newer = kNoPage;
  };

  void Unlink(PageId page);

  std::vector<Page> pages_;
  std::unordered_map<store::PageLabel, PageId, store::PageHash> index_;
  // A stack, so that memory which was never needed is never touched.
  std::vector<PageId> free_;
  PageId oldest_ = kNoPage;
  PageId newest_ = kNoPage;
  int cached_ = 0;
};

}  // namespace ropewalk::kv
