#include "runtime/text/tokenizer/text_stream.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tests/runtime/text/tokenizer/small_vocabulary.h"

namespace ropewalk::text {
namespace {

constexpr int32_t kA = kFirstPiece;
constexpr int32_t kThe = kFirstPiece + 1;

const Tokenizer& Llama() {
  static const auto tokenizer = *Tokenizer::FromMetadata(SmallVocabulary({"▁a", "▁the", "ab"}));
  return *tokenizer;
}

// What each token releases, then what the end does.
std::vector<std::string> Pieces(const std::vector<int32_t>& prompt, const std::vector<int32_t>& ids,
                                const std::vector<std::string>& stops = {}) {
  TextStream stream(Llama(), prompt, stops);
  std::vector<std::string> pieces;
  pieces.reserve(ids.size() + 1);
  for (const int32_t id : ids) pieces.push_back(stream.Push(id));
  pieces.push_back(stream.Finish());
  return pieces;
}

using Texts = std::vector<std::string>;

TEST(TextStream, KeepsTheLeadingSpaceAfterAPromptWithText) {
  EXPECT_EQ(Pieces({kBos, kA}, {kThe, kThe, kThe}), (Texts{" the", " the", " the", ""}));
  EXPECT_EQ(Pieces({kBos}, {kEos, kThe, kThe}), (Texts{"", "the", " the", ""}));
}

TEST(TextStream, HoldsACharacterUntilItIsWhole) {
  EXPECT_EQ(Pieces({kA}, {kFirstByte + 0xE2, kFirstByte + 0x82, kEos, kFirstByte + 0xAC}),
            (Texts{"", "", "", "€", ""}));
}

TEST(TextStream, ThreeLeadBytesAreThreeReplacements) {
  constexpr int32_t kLead = kFirstByte + 0xF0;
  EXPECT_EQ(Pieces({kA}, {kLead, kLead, kLead}), (Texts{"", "\uFFFD", "\uFFFD", "\uFFFD"}));
  EXPECT_EQ(Llama().TokenBytes(kLead), "\xF0");
}

TEST(TextStream, IdsOutsideTheVocabularyAreNothing) {
  EXPECT_EQ(Pieces({kA, 310}, {310, -1, kA}), (Texts{"", "", " a", ""}));
}

TEST(TextStream, StopStringMatchesAcrossTokens) {
  EXPECT_EQ(Pieces({kA}, {kThe, kThe, kA, kThe}, {"he a"}), (Texts{" t", "he t", "", "", ""}));
  EXPECT_EQ(Pieces({kA}, {kThe}, {"he a"}), (Texts{" t", "he"}));
}

TEST(TextStream, TheLastReplacementCanCompleteAStopString) {
  TextStream stream(Llama(), {}, {"a\uFFFD"});
  EXPECT_EQ(stream.Push(kA), "");
  EXPECT_EQ(stream.Push(kFirstByte + 0xC3), "");
  EXPECT_FALSE(stream.stopped());
  EXPECT_EQ(stream.Finish(), "");
  EXPECT_EQ(stream.stop_string(), "a\uFFFD");
}

// How much of `text` may be shown, by trying every position, and whether it holds a stop string.
std::pair<size_t, bool> NaiveRelease(std::string_view text, const Texts& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    for (size_t begin = 0; begin < end; ++begin) {
      if (std::ranges::count(stops, text.substr(begin, end - begin)) > 0) return {begin, true};
    }
  }
  for (size_t begin = 0; begin < text.size(); ++begin) {
    for (const std::string& stop : stops) {
      if (stop.starts_with(text.substr(begin))) return {begin, false};
    }
  }
  return {text.size(), false};
}

TEST(StopMatcher, ReleasesWhatANaiveSearchDoesHoweverTextIsCut) {
  std::mt19937 random(1);
  const auto letters = [&random](size_t longest) {
    std::string text(random() % (longest + 1), 'a');
    for (char& c : text) c = "aab"[random() % 3];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const Texts stops = {letters(8), letters(8), letters(8)};
    StopMatcher matcher(stops);
    std::string text;
    std::string released;
    for (int piece = 0; piece < 8; ++piece) {
      const std::string next = letters(4);
      text += next;
      released += matcher.Push(next);
      const auto [size, stopped] = NaiveRelease(text, stops);
      ASSERT_EQ(released, text.substr(0, size)) << text;
      ASSERT_EQ(matcher.match().has_value(), stopped) << text;
    }
    ASSERT_EQ(released + matcher.Finish(), matcher.match() ? released : text);
  }
}

TEST(StopMatcher, FollowsALongNearMatch) {
  StopMatcher matcher({std::string(100'000, 'a') + "b"});
  size_t released = 0;
  for (int i = 0; i < 300'000; ++i) released += matcher.Push("a").size();
  EXPECT_EQ(matcher.Push("b"), "");
  EXPECT_EQ(released, 200'000);
  EXPECT_TRUE(matcher.match().has_value());
}

TEST(Utf8, NamesTheFirstBadByte) {
  EXPECT_TRUE(ValidateUtf8("é\U0010FFFF", "stop").ok());
  EXPECT_EQ(Message(ValidateUtf8("é\xED\xA0\x80", "stop")),
            "stop is not valid UTF-8: byte 0xED at offset 2");
  EXPECT_EQ(RepairUtf8("a\xF0\x9F\x98"), "a\uFFFD");
}

}  // namespace
}  // namespace ropewalk::text
