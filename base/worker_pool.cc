#include "base/worker_pool.h"

#include <pthread.h>

#include <utility>

namespace ropewalk {

WorkerPool::WorkerPool(const char* name, int threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this, name] {
      pthread_setname_np(pthread_self(), name);
      while (const Task task = Take()) task();
    });
  }
}

WorkerPool::~WorkerPool() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  changed_.notify_all();
}

void WorkerPool::Post(Task task) {
  // Notified under the lock: once the task can run, it may let the pool's owner destroy the pool.
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  changed_.notify_one();
}

Task WorkerPool::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return closing_ || !tasks_.empty(); });
  if (tasks_.empty()) return nullptr;
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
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
