#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace ropewalk {

using Task = std::function<void()>;

// Starts tasks in order on a few threads, which sleep when there are none. Thread-safe.
class WorkerPool {
 public:
  // `name` shows in top and debuggers, and has at most 15 characters.
  WorkerPool(const char* name, int threads);
  // Runs the tasks that are left, and those that they post.
  ~WorkerPool();

  void Post(Task task);

 private:
  Task Take();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

// Joins one waiting task with a signal, in either order. Thread-safe. A signal that finds nobody
// waiting wakes no thread and does not touch the pool, so it may come after the pool is gone.
class Wakeup {
 public:
  explicit Wakeup(WorkerPool& pool) : pool_(pool) {}

  // Posts `task` once there has been a signal since the last task was posted.
  void Await(Task task);
  void Signal();

 private:
  WorkerPool& pool_;
  std::mutex mutex_;
  Task waiting_;
  bool signalled_ = false;
};

}  // namespace ropewalk
