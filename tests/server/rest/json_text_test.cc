#include <gtest/gtest.h>

#include <limits>

#include "server/rest/json_text.h"

namespace ropewalk::server::rest {
namespace {

TEST(JsonText, AnEventIsOneLineWhateverItsText) {
  EXPECT_EQ(ServerEvent("", "\n\r\\\xC2\x85\xE2\x80\xA8\xE2\x80\xA9\xE2\x80\xA6\xE2\x80"),
            "data: \"\\n\\u000d\\\\\\u0085\\u2028\\u2029\xE2\x80\xA6\xEF\xBF\xBD\"\n\n");
}

TEST(JsonText, WritesFloatsAsFloatsAndLeavesOutWhatIsOmitted) {
  const JsonText floats = Array({1.0F, 0.1F, 1e-20F, std::numeric_limits<float>::infinity()});
  EXPECT_EQ(Merged(Object({{"a", If(false, 1)}, {"b", floats}}), Object({{"c", Array()}})).text(),
            R"({"b":[1.0,0.1,1e-20,null],"c":[]})");
}

}  // namespace
}  // namespace ropewalk::server::rest
