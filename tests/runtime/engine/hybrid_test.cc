// What recurrent states and sliding windows mean for reuse and for memory.
#include <gmock/gmock.h>

#include "tests/support/engine_harness.h"

namespace ropewalk::engine {
namespace {

class TenTurns : public testing::TestWithParam<const char*> {};

// Clients send an answer back whole, or without its reasoning and the tokens that opened it.
TEST_P(TenTurns, RecomputeAtMost256OldTokensEach) {
  const MemoryCheckpoint model = RandomModel(
      {.architecture = GetParam(), .types = {DType::kF16}, .layers = 4, .context = 8192});
  const auto engine = Engine::Load(model, {.device = "cpu", .threads = 1}).value();
  const auto alone =
      Engine::Load(model, {.device = "cpu", .threads = 1, .prefix_cache = false}).value();
  check::Random random(1);
  EngineRequest request = {.logprobs = true};
  for (int turn = 0; turn < 10; ++turn) {
    const auto old_tokens = static_cast<int>(request.prompt.size());
    for (const TokenId token : RandomTokens(random, check::Between(random, 20, 400)))
      request.prompt.push_back(token);
    request.max_tokens = check::Between(random, 20, 600);
    const Answer answer = Generate(*engine, request);
    EXPECT_GE(answer.cached_tokens, old_tokens - 256) << "turn " << turn;
    if (turn == 9) {
      EXPECT_EQ(answer.AllBits(), Generate(*alone, request).AllBits());
    } else if (turn % 3 == 2) {
      request.prompt.resize(request.prompt.size() - 3);
    } else {
      for (const TokenId token : answer.ids()) request.prompt.push_back(token);
    }
  }
  EXPECT_GT(request.prompt.size(), 3000);
  EXPECT_EQ(engine->stats().kv_pages_used, 0);
}

INSTANTIATE_TEST_SUITE_P(Models, TenTurns, testing::Values("qwen35", "gemma4"),
                         [](const auto& test) { return std::string(test.param); });

TEST(Hybrid, StatesCountAgainstTheCacheAndTheSmallestCacheStillServes) {
  const MemoryCheckpoint model = RandomModel({.architecture = "qwen35"});
  const int64_t least = KvBytes(model, kPageTokens);
  EXPECT_THAT(std::string(Message(
                  Engine::Load(model, {.device = "cpu", .kv_cache_bytes = least - 1}).status())),
              testing::HasSubstr(fmt::format("take {}", least)));
  const auto engine = Engine::Load(model, {.device = "cpu", .kv_cache_bytes = least}).value();
  EXPECT_EQ(engine->info().max_context, kPageTokens);
  EXPECT_FALSE(engine->info().can_shift);
  for (const Answer& answer : GenerateTogether(*engine, {{.prompt = {1, 2}}, {.prompt = {3, 4}}})) {
    EXPECT_EQ(answer.tokens.size(), 30);
  }
}

TEST(Hybrid, ItsOwnHeadDraftsAndChangesNeitherOutputNorFingerprint) {
  const MemoryCheckpoint model = RandomModel({.architecture = "qwen35", .has_head = true});
  StepCounter counter;
  const auto plain = Engine::Load(model, {.device = "cpu", .own_drafts = false}).value();
  const auto drafting =
      Engine::Load(model, {.device = "cpu", .own_drafts = true, .fixed_step_cost = 4}, &counter)
          .value();
  // So hot that the noise, which the head shares, often decides.
  const EngineRequest request = {.prompt = {1, 2, 3},
                                 .sampling = {.temperature = 4, .seed = 1},
                                 .max_tokens = 300,
                                 .logprobs = true};
  EXPECT_EQ(Generate(*drafting, request).AllBits(), Generate(*plain, request).AllBits());
  EXPECT_EQ(drafting->info().fingerprint, plain->info().fingerprint);
  EXPECT_GT(counter.accepted, 60);
  EXPECT_GT(counter.drafted, counter.accepted + 10);
  EXPECT_THAT(std::string(Message(Engine::Load(RandomModel(), {.own_drafts = true}).status())),
              testing::HasSubstr("no prediction head"));
}

}  // namespace
}  // namespace ropewalk::engine
