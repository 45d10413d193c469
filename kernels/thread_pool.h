#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace ropewalk::kernels {

// Runs the iterations of a loop on several threads. Idle workers spin briefly and then sleep, and
// a loop never waits for a worker that has not joined it, so too many threads cost little.
class ThreadPool {
 public:
  // Keeps the pool for the calling thread's loops. Turns are served in the order they were asked
  // for, and a thread that has one may take another. A loop outside a turn takes its own.
  class Turn {
   public:
    explicit Turn(ThreadPool& pool);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    ThreadPool& pool_;
  };

  // The process's one pool of this size. A model holds a turn on it for each step, so other work
  // should come in turns of a few milliseconds.
  static std::shared_ptr<ThreadPool> Shared(int threads);

  // `threads` counts the caller of ParallelFor.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls body(index, thread) for each index below `count`, and returns when all are done. A thread
  // takes consecutive indexes, so that it reads memory in a stream, and then helps the others.
  // The body must not start another loop.
  template <typename Body>
  void ParallelFor(int count, const Body& body) {
    Run(count, &body, [](const void* erased, int index, int thread) {
      (*static_cast<const Body*>(erased))(index, thread);
    });
  }

  // For a projection onto more cores. While there is a reader, each loop runs on its caller's
  // thread alone, and the reader gets its tasks' seconds, and those of the whole loop.
  using TimesReader = std::function<void(std::span<const double> tasks, double loop)>;
  void TimeTasks(TimesReader reader) { times_reader_ = std::move(reader); }

 private:
  using Invoke = void (*)(const void* body, int index, int thread);

  struct alignas(64) Share {
    std::atomic<int> next = 0;
    int end = 0;
  };

  void Run(int count, const void* body, Invoke invoke);
  void RunTimed(int count, const void* body, Invoke invoke) const;
  void Drain(int thread);
  void Work(int thread);

  std::mutex turn_mutex_;
  std::condition_variable turn_ended_;
  uint64_t turns_asked_ = 0;
  uint64_t turns_ended_ = 0;
  std::atomic<std::thread::id> holder_;
  int holder_turns_ = 0;

  TimesReader times_reader_;
  std::vector<Share> shares_;
  const void* body_ = nullptr;
  Invoke invoke_ = nullptr;
  alignas(64) std::atomic<uint32_t> loop_number_ = 0;
  // kOpen while workers may join the loop, plus the number that are inside it.
  alignas(64) std::atomic<uint32_t> gate_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace ropewalk::kernels
