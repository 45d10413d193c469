#include "base/task_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>

namespace ropewalk {
namespace {

TEST(TaskPool, OneHoldersLongTasksLeaveThreadsForAnother) {
  std::latch release(1);
  std::string order;
  {
    TaskPool pool("test", 1);
    pool.Post("hog", [&] { release.wait(); });
    for (const char letter : {'a', 'b', 'c'}) pool.Post("hog", [&, letter] { order += letter; });
    std::promise<void> ran;
    pool.Post("plain", [&] { ran.set_value(); });
    ran.get_future().wait();
    EXPECT_EQ(pool.waiting(), 3);
    release.count_down();
  }
  EXPECT_EQ(order, "abc");
}

TEST(TaskPool, AHolderGetsAllOfItsThreadsAndNoMore) {
  std::latch started(3);
  std::latch release(1);
  TaskPool pool("test", 3);
  for (int i = 0; i < 3; ++i) {
    pool.Post([&] {
      started.count_down();
      release.wait();
    });
  }
  pool.Post([] {});
  started.wait();
  EXPECT_EQ(pool.waiting(), 1);
  release.count_down();
}

TEST(TaskPool, RefusesPastItsPlacesAndFreesOneBeforeTheAnswer) {
  std::latch release(1);
  std::promise<bool> admitted;
  const Task nothing = [] {};
  TaskPool pool("test", 1, /*max_waiting=*/1);
  const Task call_again = [&] { admitted.set_value(pool.TryPost("", nothing, nothing)); };
  EXPECT_TRUE(pool.TryPost("", [&] { release.wait(); }, call_again));
  EXPECT_TRUE(pool.TryPost("", nothing, nothing));
  EXPECT_FALSE(pool.TryPost("", nothing, nothing));
  release.count_down();
  EXPECT_TRUE(admitted.get_future().get());
}

TEST(TaskPool, EndsOnlyAfterTheTasksThatTasksPost) {
  std::atomic<int> ran = 0;
  {
    TaskPool pool("test", 2);
    for (int i = 0; i < 2000; ++i) {
      pool.Post(std::to_string(i % 7), [&] { pool.Post([&] { ++ran; }); });
    }
  }
  EXPECT_EQ(ran, 2000);
}

}  // namespace
}  // namespace ropewalk
