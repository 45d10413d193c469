#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "base/shares.h"

namespace ropewalk {

using Task = std::function<void()>;

// Starts each holder's tasks in order, `threads` at a time. As many threads again are kept for
// other holders, so that one's long tasks do not delay another's. Thread-safe.
class TaskPool {
 public:
  // `name` shows in top and debuggers, and has at most 15 characters. `max_waiting` binds TryPost.
  TaskPool(const char* name, int threads, int max_waiting = 0);
  // Runs the tasks that are left, and those that they post.
  ~TaskPool();

  void Post(std::string_view holder, Task task);
  void Post(Task task) { Post("", std::move(task)); }
  // Refuses a holder that has its share of the places. `work` runs while it has its place, and
  // `finish` after: a client that calls again the moment that it is answered finds the place free.
  [[nodiscard]] bool TryPost(const std::string& holder, Task work, Task finish);

  int waiting() const;
  const Shares& places() const { return places_; }

 private:
  struct Line {
    std::string holder;
    std::deque<Task> tasks;
    int running = 0;
  };

  void Work();
  // The line whose first task may start now, or the end. Needs the lock.
  std::list<Line>::iterator NextLine();

  Shares places_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Line> lines_;  // each has tasks that wait or run; the first has the next turn
  int idle_;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

// Joins one waiting task with a signal, in either order. Thread-safe. A signal that finds nobody
// waiting wakes no thread and does not touch the pool, so it may come after the pool is gone.
class Wakeup {
 public:
  explicit Wakeup(TaskPool& pool) : pool_(pool) {}

  // Posts `task` once there has been a signal since the last task was posted.
  void Await(Task task);
  void Signal();

 private:
  TaskPool& pool_;
  std::mutex mutex_;
  Task waiting_;
  bool signalled_ = false;
};

}  // namespace ropewalk
