#include "runtime/text/grammar/matcher.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <set>
#include <thread>

#include "tests/runtime/text/grammar/matching.h"

namespace ropewalk::grammar {
namespace {

// Words of every length that counts as plain and a few more, and pieces that cross JSON's syntax.
std::shared_ptr<const TokenIndex> MixedVocabulary() {
  const std::vector<std::string> parts = {"a", "b", "é", "😀", "1", "\"", "\\", "\n",
                                          ",", ":", "{", "}",  "[", "]",  "▁"};
  std::mt19937 random(3);
  std::set<std::string> pieces;
  for (size_t length = 1; length < 40; ++length) pieces.insert(std::string(length, 'a'));
  while (pieces.size() < 600) {
    const size_t kinds = random() % 2 == 0 ? 5 : parts.size();
    std::string piece;
    for (size_t n = 1 + random() % 5; n > 0; --n) piece += parts[random() % kinds];
    pieces.insert(piece);
  }
  return IndexOf({pieces.begin(), pieces.end()});
}

std::vector<int32_t> Masked(Matcher& matcher) {
  Mask mask = matcher.tokens().PlainUpTo(0);
  EXPECT_TRUE(matcher.FillMask(mask).ok());
  std::vector<int32_t> tokens;
  for (int32_t id = 0; id < std::ssize(mask) * 32; ++id) {
    if ((mask[id / 32] >> (id % 32) & 1) != 0) tokens.push_back(id);
  }
  return tokens;
}

std::vector<int32_t> TriedOneByOne(const Matcher& matcher) {
  std::vector<int32_t> tokens;
  for (int32_t id = 0; id < std::ssize(matcher.tokens().PlainUpTo(0)) * 32; ++id) {
    const std::string_view bytes = matcher.tokens().Bytes(id);
    if (!bytes.empty() && matcher.Allows(bytes).value()) tokens.push_back(id);
  }
  return tokens;
}

// One grammar has room for all that it learns, and the other starts afresh every few tokens.
TEST(Matcher, MasksHoldJustTheTokensThatFitWhateverWasCached) {
  const std::shared_ptr<const TokenIndex> index = MixedVocabulary();
  const std::string any_order = R"({"minProperties": 3, "maxProperties": 5, "required": ["b"],
      "properties": {"a": {"const": 1}, "b": {"const": 1}, "ab": false, "ba": {"const": 1}},
      "propertyNames": {"pattern": "^[ab]{1,2}$"}, "additionalProperties": {"const": 1}})";
  for (const char* schema :
       {"{}", any_order.c_str(),
        R"({"items": {"enum": [1, 11, "a", "b"]}, "uniqueItems": true, "minItems": 3})",
        R"({"items": {"type": "string", "minLength": 3, "maxLength": 36}, "minItems": 9})",
        R"({"items": {"pattern": "^[a1é]{0,45}$"}, "minItems": 9})",
        R"({"items": {"pattern": "^[^b]{0,9}b+$"}, "minItems": 9})",
        R"({"properties": {"aab": {"$ref": "#"}}, "additionalProperties": {"maximum": 111}})"}) {
    const Grammar grammar =
        chat::CompileAnswer(schema == any_order ? ToolSpec(schema, /*strict=*/true)
                                                : SchemaSpec(schema))
            .value();
    const auto roomy = std::make_shared<CompiledGrammar>(grammar, index);
    const auto cramped = std::make_shared<CompiledGrammar>(grammar, index, 20'000);
    const auto walk = [&](unsigned seed) {
      std::mt19937 random(seed);
      Matcher oracle = Matcher::Start(roomy).value();
      Matcher matcher = Matcher::Start(cramped).value();
      for (int step = 0; step < (schema == any_order ? 120 : 60) && oracle.can_go_on(); ++step) {
        const std::vector<int32_t> expected = TriedOneByOne(oracle);
        ASSERT_FALSE(expected.empty()) << schema;
        ASSERT_EQ(Masked(oracle), expected) << schema;
        ASSERT_EQ(Masked(matcher), expected) << schema;
        const std::string_view bytes = index->Bytes(expected[random() % expected.size()]);
        ASSERT_TRUE(oracle.Advance(bytes).value() && matcher.Advance(bytes).value());
        ASSERT_EQ(matcher.accepts(), oracle.accepts());
        ASSERT_TRUE(oracle.accepts() || oracle.can_go_on()) << schema;
      }
    };
    std::array<std::jthread, 4> threads;
    for (unsigned seed = 0; seed < threads.size(); ++seed) threads[seed] = std::jthread(walk, seed);
  }
}

TEST(Matcher, ALongCountedStringStaysWithinTheMemoryLimit) {
  const auto grammar = std::make_shared<CompiledGrammar>(
      chat::CompileAnswer(SchemaSpec(R"({"minLength": 70000, "maxLength": 70000})")).value(),
      IndexOf({}), size_t{1} << 20);
  Matcher matcher = Matcher::Start(grammar).value();
  ASSERT_TRUE(matcher.Advance("\"").value());
  for (int i = 0; i < 7000; ++i) ASSERT_TRUE(matcher.Advance("0123456789").value());
  EXPECT_FALSE(matcher.Allows("0").value());
  EXPECT_TRUE(matcher.Allows("\"").value());
  EXPECT_LT(grammar->bytes(), size_t{2} << 20);
}

TEST(Matcher, ATextWithTooManyReadingsIsAnError) {
  const chat::AnswerSpec spec = SchemaSpec(R"({"anyOf": [{"items": {"$ref": "#"}, "maxItems": 8},
                                                   {"items": {"$ref": "#"}, "maxItems": 9}]})");
  const auto grammar =
      std::make_shared<CompiledGrammar>(chat::CompileAnswer(spec).value(), IndexOf({}));
  Matcher matcher = Matcher::Start(grammar).value();
  EXPECT_TRUE(Message(matcher.Advance(std::string(40, '[')).status()).find("too complex") !=
              std::string::npos);
  EXPECT_TRUE(Matcher::Start(grammar).value().Allows("[[]]").value());
}

// Each text is refused or not as by a grammar that has seen no other.
TEST(Matcher, WhatOthersLeftBehindChangesNoOutcome) {
  const Grammar grammar = chat::CompileAnswer(SchemaSpec(R"({"anyOf": [
      {"items": {"$ref": "#"}, "maxItems": 8}, {"items": {"$ref": "#"}, "maxItems": 9}]})"))
                              .value();
  const std::shared_ptr<const TokenIndex> index = IndexOf({});
  const auto shared = std::make_shared<CompiledGrammar>(grammar, index);
  int refused = 0;
  for (const size_t depth : {10, 11, 12, 13, 14, 15, 16, 17, 18, 18, 3}) {
    const auto follows = [&](const std::shared_ptr<CompiledGrammar>& compiled) {
      return Matcher::Start(compiled).value().Advance(std::string(depth, '[')).ok();
    };
    const bool alone = follows(std::make_shared<CompiledGrammar>(grammar, index));
    EXPECT_EQ(follows(shared), alone) << depth;
    refused += alone ? 0 : 1;
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, 10);
}

TEST(GrammarCache, CompilesOnceKeepsTheNewestAndHoldsNoLockMeanwhile) {
  const auto tokenizer = text::Tokenizer::FromMetadata(text::SmallVocabulary({})).value();
  GrammarCache cache(*tokenizer, tokenizer->vocab_size(), GrammarCache::kMaxBytes);
  int compiled = 0;
  const auto compile = [&] {
    ++compiled;
    return chat::CompileAnswer(SchemaSpec(R"({"const": 1})"));
  };
  const auto kept = cache.Get("kept", [&] {
    EXPECT_TRUE(cache.Get("0", compile).ok());
    return compile();
  });
  for (size_t i = 1; i < GrammarCache::kMaxEntries; ++i) {
    EXPECT_TRUE(cache.Get(std::to_string(i), compile).ok());
    EXPECT_EQ(cache.Get("kept", compile).value(), kept.value());
  }
  EXPECT_EQ(compiled, GrammarCache::kMaxEntries + 1);
  EXPECT_TRUE(cache.Get("0", compile).ok());
  EXPECT_EQ(compiled, GrammarCache::kMaxEntries + 2);
}

}  // namespace
}  // namespace ropewalk::grammar
