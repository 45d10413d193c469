#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "server/access/caller.h"
#include "server/access/credentials.h"

namespace ropewalk::server::access {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(ApiKeys, FilesAsPeopleSaveThem) {
  // The digest is that of "abc" in FIPS 180-2.
  for (const char* text : {
           "ann abc\nroot x#y admin",
           "\xEF\xBB\xBF# keys\r\n\r\n  ann\tabc  # a comment\r\nroot x#y ADMIN \r\n",
           "ann\xC2\xA0"
           "abc user\rroot x#y admin\r",
           "ann SHA256:BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD\n"
           "root x#y admin\n",
       }) {
    ApiKeys keys;
    ASSERT_EQ(keys.AddLines(text), OkStatus()) << text;
    ASSERT_TRUE(keys.size() == 2 && keys.Find("abc") && keys.Find("x#y")) << text;
    EXPECT_EQ(keys.Find("abc")->name, "ann");
    EXPECT_EQ(keys.Find("abc")->role, Role::kUser);
    EXPECT_EQ(keys.Find("x#y")->role, Role::kAdmin);
    for (const char* wrong :
         {"", "ab", "ABC", "ann", "admin",
          "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}) {
      EXPECT_EQ(keys.Find(wrong), nullptr) << wrong;
    }
  }
}

TEST(ApiKeys, AnErrorNamesTheLineAndNeverTheKey) {
  const std::pair<const char*, const char*> cases[] = {
      {"# none\n", "no keys"},
      {"a b\nsecret", "line 2: expected NAME KEY"},
      {"ann admin", "the key is missing"},
      {"ann admin secret", "expected NAME KEY"},
      {"ann: secret", "a name must be"},
      {"ann \"secret\"", "quotes"},
      {"ann sha256:secret", "64 hex digits"},
      {"ann ${secret}", "placeholder"},
      {"ann $ANN_KEY", "placeholder"},
      {"ann <secret>", "placeholder"},
      {"Name\tAPI_key\nann secret", "line 1: this heading"},
      {"secret3f9c0b6e51d2a7c48e ann", "before the name"},
      {"sk-secret ann admin", "before the name"},
      {"ann secret wieghts", "expected NAME KEY"},
      {"ann secret\nbob secret", "line 2: the same key"},
  };
  for (const auto& [text, complaint] : cases) {
    EXPECT_THAT(Message(ApiKeys().AddLines(text)),
                AllOf(HasSubstr(complaint), Not(HasSubstr("secret"))));
  }
}

TEST(ApiKeys, OddButSoundLinesAreTaken) {
  ApiKeys keys;
  ASSERT_EQ(keys.AddLines("data-science-team-eu-west-1 hunter2\n"
                          "7c9e6679-7425-40de-944b-e07fc1f90ae7 3f9c0b6e51d2a7c48e10b9d6 Weights\n"
                          "ann $2y$a,b user weights\n"),
            OkStatus());
  EXPECT_FALSE(keys.Find("hunter2")->grants.weights);
  EXPECT_TRUE(keys.Find("3f9c0b6e51d2a7c48e10b9d6")->grants.weights);
  EXPECT_TRUE(keys.Find("$2y$a,b")->grants.weights);
}

TEST(Caller, TraceparentFollowsTheStandard) {
  const std::string ids = "-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  EXPECT_EQ(ValidTraceparent("00" + ids), "00" + ids);
  EXPECT_EQ(ValidTraceparent("01" + ids + "-more"), "01" + ids);
  for (const std::string& bad : {
           std::string(),
           "ff" + ids,
           "0A" + ids,
           "00" + ids + "-more",
           "01" + ids + "more",
           "00" + ids.substr(0, ids.size() - 1),
           "00-" + std::string(32, '0') + "-b7ad6b7169203331-01",
           "00" + ids.substr(0, 34) + std::string(16, '0') + "-01",
       }) {
    EXPECT_EQ(ValidTraceparent(bad), "") << bad;
  }
}

TEST(Caller, AnUnsafeRequestIdIsReplaced) {
  EXPECT_EQ(RequestId("job-7/a"), "job-7/a");
  for (const std::string& bad : {std::string(), std::string("a\r\nb"), std::string(129, 'a')}) {
    EXPECT_THAT(RequestId(bad), testing::MatchesRegex("[0-9a-f]{32}"));
    EXPECT_NE(RequestId(bad), RequestId(bad));
  }
}

}  // namespace
}  // namespace ropewalk::server::access
