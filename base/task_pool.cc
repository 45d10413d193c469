#include "base/task_pool.h"

#include <pthread.h>

#include <algorithm>

namespace ropewalk {

TaskPool::TaskPool(const char* name, int threads, int max_waiting)
    : places_(threads + max_waiting), idle_(2 * threads) {
  for (int i = 0; i < 2 * threads; ++i) {
    threads_.emplace_back([this, name] {
      pthread_setname_np(pthread_self(), name);
      Work();
    });
  }
}

TaskPool::~TaskPool() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  changed_.notify_all();
}

void TaskPool::Post(std::string_view holder, Task task) {
  // Notified under the lock: once the task can run, it may let the pool's owner destroy the pool.
  const std::lock_guard lock(mutex_);
  auto line = std::ranges::find(lines_, holder, &Line::holder);
  if (line == lines_.end()) line = lines_.insert(line, {std::string(holder)});
  line->tasks.push_back(std::move(task));
  // Whoever takes an earlier task of the line wakes a thread for the next.
  if (line->tasks.size() == 1 && line->running < idle_) changed_.notify_one();
}

bool TaskPool::TryPost(const std::string& holder, Task work, Task finish) {
  if (!places_.Take(holder, 1)) return false;
  Post(holder, [this, holder, work = std::move(work), finish = std::move(finish)]() mutable {
    // What the work held is given back before its caller hears.
    std::exchange(work, nullptr)();
    places_.GiveBack(holder, 1);
    finish();
  });
  return true;
}

int TaskPool::waiting() const {
  const std::lock_guard lock(mutex_);
  int waiting = 0;
  for (const Line& line : lines_) waiting += static_cast<int>(line.tasks.size());
  return waiting;
}

// As in Shares, a holder may have as many threads as it leaves free.
std::list<TaskPool::Line>::iterator TaskPool::NextLine() {
  const auto claim = [this](const Line& line) { return line.tasks.empty() ? idle_ : line.running; };
  const auto line = std::ranges::min_element(lines_, {}, claim);
  return line != lines_.end() && claim(*line) < idle_ ? line : lines_.end();
}

void TaskPool::Work() {
  std::unique_lock lock(mutex_);
  while (!closing_ || !lines_.empty()) {
    const auto line = NextLine();
    if (line == lines_.end()) {
      changed_.wait(lock);
      continue;
    }
    Task task = std::move(line->tasks.front());
    line->tasks.pop_front();
    lines_.splice(lines_.end(), lines_, line);
    ++line->running;
    --idle_;
    if (NextLine() != lines_.end()) changed_.notify_one();
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
    ++idle_;
    if (--line->running == 0 && line->tasks.empty()) lines_.erase(line);
  }
  changed_.notify_all();
}

void Wakeup::Await(Task task) {
  std::unique_lock lock(mutex_);
  if (std::exchange(signalled_, false)) {
    lock.unlock();
    pool_.Post(std::move(task));
  } else {
    waiting_ = std::move(task);
  }
}

void Wakeup::Signal() {
  std::unique_lock lock(mutex_);
  Task task = std::exchange(waiting_, nullptr);
  signalled_ = !task;
  lock.unlock();
  if (task) pool_.Post(std::move(task));
}

}  // namespace ropewalk
