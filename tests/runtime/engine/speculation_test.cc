// Where guesses come from, and what they are taken to cost. same_bits_test.cc mixes them with all
// else.
#include <gmock/gmock.h>

#include <numeric>

#include "runtime/engine/draft_budget.h"
#include "runtime/engine/prompt_lookup.h"
#include "tests/runtime/engine/engine_fixture.h"

namespace ropewalk::engine {
namespace {

std::vector<TokenId> Counting(int first, int count) {
  std::vector<TokenId> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

TEST(StepCosts, AreLearnedThroughNoiseAndPauses) {
  for (const double fixed : {3.0, 12.0, 40.0}) {
    StepCosts costs(16, std::nullopt);
    check::Random random(1);
    for (int step = 0; step < 2000; ++step) {
      const int rows = step % 2 == 0 ? 1 : check::Between(random, 2, 16);
      const double noise = step % 397 == 0 ? 50 : check::Between(random, 95, 105) / 100.0;
      costs.Observe(1, rows, (fixed + rows) * noise * 1e-3);
    }
    EXPECT_NEAR(costs.fixed(), fixed, 0.2 * fixed);
  }
}

TEST(PromptLookup, ACopyGoesOnRightAfterAnEdit) {
  // What takes the place of token 20, and the token that must then be guessed.
  const std::pair<std::vector<TokenId>, TokenId> edits[] = {
      {{500}, 21}, {{500, 501, 502, 21}, 22}, {{23}, 24}};
  for (const auto& [written, next] : edits) {
    std::vector<TokenId> tokens = Counting(0, 40);
    PromptLookup lookup(tokens);
    for (const TokenId token : Counting(0, 20)) tokens.push_back(token);
    for (const TokenId token : written) tokens.push_back(token);
    lookup.Follow(tokens);
    EXPECT_EQ(lookup.GuessAt(tokens, 0).token, next);
    EXPECT_EQ(lookup.GuessAt(tokens, 3).token, next + 3);
  }
}

TEST(EarlierAnswers, KeepOnlyTheNewestTokensAndOwners) {
  EarlierAnswers answers;
  for (const int first : {0, 10000}) answers.Add("one", Counting(first, 10000), 1);
  constexpr int kKept = EarlierAnswers::kMostTokens;
  EXPECT_EQ(*answers.Of("one"), Counting(20000 - kKept, kKept));
  for (size_t other = 0; other < EarlierAnswers::kMostOwners; ++other) {
    EXPECT_NE(answers.Of("one"), nullptr);
    answers.Add(std::to_string(other), Counting(0, 9), 1);
  }
  EXPECT_EQ(answers.Of("one"), nullptr);
}

class Guesses : public EngineFixture {
 protected:
  // Checks the answer's bits too.
  int RightGuesses(const EngineRequest& request) {
    const int before = counter_.accepted;
    CachedTokens(request);
    return counter_.accepted - before;
  }

  // So hot that it hardly repeats itself.
  EngineRequest request_ = {.prompt = {1, 2, 3},
                            .sampling = {.temperature = 4, .seed = 1},
                            .max_tokens = 100,
                            .logprobs = true};
};

TEST_F(Guesses, AnEarlierAnswerHelpsOnlyItsOwnTenantAndSalt) {
  Start();
  EXPECT_EQ(RightGuesses(request_), 0);
  EXPECT_GT(RightGuesses(request_), 75);
  request_.cache_salt = "salt";
  EXPECT_EQ(RightGuesses(request_), 0);
  request_.tenant = "other";
  EXPECT_EQ(RightGuesses(request_), 0);
  EXPECT_GT(RightGuesses(request_), 75);
}

TEST_F(Guesses, WithoutThePrefixCacheNoAnswerIsKept) {
  Start({.prefix_cache = false});
  EXPECT_EQ(RightGuesses(request_), 0);
  EXPECT_EQ(RightGuesses(request_), 0);
}

TEST_F(Guesses, TextThatRepeatsNothingCostsHardlyARow) {
  Start();
  request_.max_tokens = 250;
  RightGuesses(request_);
  EXPECT_LT(counter_.drafted, 5);
}

TEST_F(Guesses, AHeadIsUsedByDefaultAndGuessesSeveralTokensAStep) {
  model_ = RandomModel({.architecture = "qwen35", .has_head = true});
  Start({.prompt_lookup = false});
  // The noise, which the head shares, then decides.
  request_.sampling.temperature = 1000;
  EXPECT_GT(RightGuesses(request_), 60);
  EXPECT_LT(counter_.steps, 40);
}

TEST_F(Guesses, AHeadThatNobodyAskedForCostsNoContext) {
  model_ = RandomModel({.architecture = "qwen35", .has_head = true});
  const int64_t bytes = KvBytes(model_, 640);
  EXPECT_EQ(Start({.kv_cache_bytes = bytes, .prompt_lookup = false}).info().max_context, 640);
  EXPECT_EQ(RightGuesses(request_), 0);
}

}  // namespace
}  // namespace ropewalk::engine
