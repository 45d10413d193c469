#include "runtime/kv/page_pool.h"

#include <numeric>

namespace ropewalk {

PagePool::PagePool(int pages, int groups) : groups_(groups), references_(pages), free_(pages) {
  std::iota(free_.rbegin(), free_.rend(), 0);
}

int PagePool::PagesHeld(const PageTables& tables) {
  int pages = 0;
  for (const std::vector<PageId>& table : tables) pages += static_cast<int>(table.size());
  return pages;
}

int PagePool::PagesMissing(const PageTables& tables, int tokens) const {
  return groups_ * DivideUp(tokens, kPageTokens) - PagesHeld(tables);
}

void PagePool::Grow(PageTables& tables, int tokens) {
  tables.resize(groups_);
  for (std::vector<PageId>& table : tables) {
    while (std::ssize(table) < DivideUp(tokens, kPageTokens)) {
      table.push_back(free_.back());
      free_.pop_back();
      ++references_[table.back()];
    }
  }
}

void PagePool::Release(PageTables& tables) {
  for (std::vector<PageId>& table : tables) {
    for (; !table.empty(); table.pop_back()) {
      if (--references_[table.back()] == 0) free_.push_back(table.back());
    }
  }
}

}  // namespace ropewalk
