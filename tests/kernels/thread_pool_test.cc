#include "kernels/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <latch>
#include <optional>
#include <vector>

namespace ropewalk::kernels {
namespace {

TEST(ThreadPool, RunsEachIndexOnceEvenWithMoreThreadsThanCores) {
  for (const int threads : {1, 2, 16}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 2000; ++loop) {
      std::vector<int> runs(loop % 37);
      pool.ParallelFor(static_cast<int>(runs.size()), [&](int index, int) { ++runs[index]; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

TEST(ThreadPool, SleepingWorkersWakeForTheNextLoop) {
  ThreadPool pool(4);
  for (int loop = 0; loop < 5; ++loop) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    // Opens only when four threads are inside the loop at once.
    std::latch all_inside(4);
    std::vector<int> visits(4);
    pool.ParallelFor(4, [&](int, int thread) {
      ++visits[thread];
      all_inside.arrive_and_wait();
    });
    EXPECT_EQ(visits, std::vector<int>(4, 1));
  }
}

TEST(ThreadPool, LoopsFromSeveralThreadsTakeTurns) {
  const std::shared_ptr<ThreadPool> pool = ThreadPool::Shared(2);
  EXPECT_EQ(pool, ThreadPool::Shared(2));
  // Not atomic, so turns that overlapped would lose counts.
  std::vector<int> counts(8);
  const auto count = [&](bool in_a_turn) {
    for (int round = 0; round < 200; ++round) {
      std::optional<ThreadPool::Turn> turn;
      if (in_a_turn) turn.emplace(*pool);
      pool->ParallelFor(8, [&](int index, int) { ++counts[index]; });
    }
  };
  std::thread other(count, true);
  count(false);
  other.join();
  EXPECT_EQ(counts, std::vector(8, 400));
}

}  // namespace
}  // namespace ropewalk::kernels
