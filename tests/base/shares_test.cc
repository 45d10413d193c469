#include "base/shares.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace ropewalk
