#include "base/text.h"

#include <gtest/gtest.h>

namespace ropewalk {
namespace {

using namespace std::string_literals;

TEST(SavedText, EachEditorsFormReadsAlike) {
  const std::string expected = "a\n\n\xC3\xA9\xE2\x82\xAC\xF0\x9F\x98\x80 ";
  for (const std::string& bytes : {
           expected,
           "\xEF\xBB\xBF" + expected,
           "a \t\r\n \r" + expected.substr(3),
           "\xFF\xFE\x61\0\r\0\n\0\n\0\xE9\0\xAC\x20\x3D\xD8\x00\xDE \0"s,
           "\xFE\xFF\0\x61\0\n\0\n\0\xE9\x20\xAC\xD8\x3D\xDE\x00\0 "s,
       }) {
    EXPECT_EQ(FromSavedText(bytes).value(), expected);
  }
}

TEST(SavedText, BrokenUtf16AndUtf32AreRefused) {
  for (const std::string& bytes : {"\xFF\xFEx"s, "\xFF\xFE\x3D\xD8"s, "\xFF\xFE\0\0x\0\0\0"s}) {
    EXPECT_FALSE(FromSavedText(bytes).ok());
  }
}

}  // namespace
}  // namespace ropewalk
