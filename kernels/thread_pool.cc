#include "kernels/thread_pool.h"

#include <pthread.h>

#include <chrono>
#include <map>

namespace ropewalk::kernels {
namespace {

constexpr uint32_t kOpen = 1U << 31;
// Outlasts the gap between two steps, and most times that a host takes a virtual core away. Waking
// a thread on a halted one is slow.
constexpr std::chrono::milliseconds kSpinTime(2);

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

// Returns the value that `word` changed to.
uint32_t AwaitChange(const std::atomic<uint32_t>& word, uint32_t old) {
  const auto give_up = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 128; ++i) {
      if (const uint32_t now = word.load(); now != old) return now;
      Pause();
    }
    // The thread that we wait for may need this core.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < give_up);
  word.wait(old);
  return word.load();
}

}  // namespace

ThreadPool::Turn::Turn(ThreadPool& pool) : pool_(pool) {
  if (pool.holder_ != std::this_thread::get_id()) {
    std::unique_lock lock(pool.turn_mutex_);
    const uint64_t ticket = pool.turns_asked_++;
    pool.turn_ended_.wait(lock, [&] { return pool.turns_ended_ == ticket; });
    pool.holder_ = std::this_thread::get_id();
  }
  ++pool.holder_turns_;
}

ThreadPool::Turn::~Turn() {
  if (--pool_.holder_turns_ > 0) return;
  const std::lock_guard lock(pool_.turn_mutex_);
  pool_.holder_ = std::thread::id();
  ++pool_.turns_ended_;
  pool_.turn_ended_.notify_all();
}

std::shared_ptr<ThreadPool> ThreadPool::Shared(int threads) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<ThreadPool>> pools;
  const std::lock_guard lock(mutex);
  std::shared_ptr<ThreadPool> pool = pools[threads].lock();
  if (pool == nullptr) pools[threads] = pool = std::make_shared<ThreadPool>(threads);
  return pool;
}

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  for (int thread = 1; thread < threads; ++thread) {
    workers_.emplace_back([this, thread] { Work(thread); });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++loop_number_;
  loop_number_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int count, const void* body, Invoke invoke) {
  if (count <= 1 || workers_.empty()) {
    for (int index = 0; index < count; ++index) invoke(body, index, 0);
    return;
  }
  if (times_reader_) return RunTimed(count, body, invoke);
  const Turn turn(*this);
  body_ = body;
  invoke_ = invoke;
  for (int64_t thread = 0; thread < threads(); ++thread) {
    shares_[thread].next.store(count * thread / threads(), std::memory_order_relaxed);
    shares_[thread].end = count * (thread + 1) / threads();
  }
  gate_ += kOpen;
  ++loop_number_;
  loop_number_.notify_all();
  Drain(0);
  for (uint32_t inside = gate_ -= kOpen; inside != 0;) inside = AwaitChange(gate_, inside);
}

void ThreadPool::RunTimed(int count, const void* body, Invoke invoke) const {
  using Seconds = std::chrono::duration<double>;
  const auto start = std::chrono::steady_clock::now();
  std::vector<double> tasks(count);
  auto last = start;
  for (int index = 0; index < count; ++index) {
    invoke(body, index, 0);
    const auto now = std::chrono::steady_clock::now();
    tasks[index] = Seconds(now - std::exchange(last, now)).count();
  }
  times_reader_(tasks, Seconds(last - start).count());
}

void ThreadPool::Drain(int thread) {
  for (int i = 0; i < threads(); ++i) {
    Share& share = shares_[(thread + i) % threads()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) invoke_(body_, index, thread);
    }
  }
}

void ThreadPool::Work(int thread) {
  pthread_setname_np(pthread_self(), "rw-compute");
  for (uint32_t seen = 0;;) {
    seen = AwaitChange(loop_number_, seen);
    if (stopping_) return;
    if (gate_ < kOpen) continue;
    // With a compare-and-swap, each thread that got in would make all the others try again.
    if (gate_++ >= kOpen) Drain(thread);
    if (--gate_ == 0) gate_.notify_one();
  }
}

}  // namespace ropewalk::kernels
