#include "base/shares.h"

#include <gtest/gtest.h>

#include <future>
#include <latch>
#include <string>

#include "base/fair_pool.h"

namespace ropewalk {
namespace {

TEST(Shares, EachHolderGetsHalfOfWhatTheOthersLeave) {
  Shares shares(64);
  int64_t expected = 32;
  for (const char* holder : {"a", "b", "c", "d"}) {
    while (shares.Take(holder, 1)) {
    }
    EXPECT_EQ(shares.HeldBy(holder), expected);
    expected /= 2;
  }
  shares.GiveBack("a", 32);
  EXPECT_EQ(shares.RoomFor("d"), 16);
  EXPECT_EQ(shares.RoomFor(""), 36);
}

TEST(Shares, ASpareIsKeptFromWhoeverNamesIt) {
  Shares shares(100);
  EXPECT_FALSE(shares.Take("", 76, /*spare=*/25));
  EXPECT_TRUE(shares.Take("", 75, /*spare=*/25));
  EXPECT_TRUE(shares.Take("", 25));
  EXPECT_FALSE(shares.Take("a", 1));
}

TEST(FairPool, OneHoldersLongTasksLeaveThreadsForAnother) {
  std::latch release(1);
  std::string order;
  {
    FairPool pool("test", 1);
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

}  // namespace
}  // namespace ropewalk
