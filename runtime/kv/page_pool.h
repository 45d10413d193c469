// Which pages of the KV cache belong to whom. The pages' contents are the backend's business.
#pragma once

#include <vector>

#include "kernels/step.h"

namespace ropewalk {

// A sequence's pages: one table for each cache group, in order of position.
using PageTables = std::vector<std::vector<PageId>>;

class PagePool {
 public:
  PagePool(int pages, int groups);

  int size() const { return static_cast<int>(references_.size()); }
  int free_pages() const { return static_cast<int>(free_.size()); }

  static int PagesHeld(const PageTables& tables);
  // How many more pages the tables need to hold `tokens` positions.
  int PagesMissing(const PageTables& tables, int tokens) const;

  // There must be PagesMissing free pages.
  void Grow(PageTables& tables, int tokens);
  // Empties the tables. A page is free again when no table refers to it.
  void Release(PageTables& tables);

 private:
  int groups_;
  std::vector<int> references_;
  // A stack, so that memory which was never needed is never touched.
  std::vector<PageId> free_;
};

}  // namespace ropewalk
