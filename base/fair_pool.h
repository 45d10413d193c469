#pragma once

#include <deque>
#include <list>
#include <mutex>
#include <string>
#include <string_view>

#include "base/shares.h"
#include "base/worker_pool.h"

namespace ropewalk {

// Starts each holder's tasks in order, `threads` at a time. As many threads again are kept for
// other holders, so that one's long tasks do not delay another's. Thread-safe.
class FairPool {
 public:
  FairPool(const char* name, int threads)
      : running_(2 * int64_t{threads}), pool_(name, 2 * threads) {}

  void Post(std::string_view holder, Task task);
  int waiting() const;

 private:
  struct Line {
    std::string holder;
    std::deque<Task> tasks;
  };

  // Needs the lock.
  void StartWhatMay();

  mutable std::mutex mutex_;
  std::list<Line> lines_;  // none is empty; the first has the next turn
  Shares running_;
  WorkerPool pool_;
};

}  // namespace ropewalk
