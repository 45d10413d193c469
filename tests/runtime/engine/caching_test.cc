// The prefix cache, its spill, and context shift, through the engine.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <future>

#include "tests/runtime/engine/engine_fixture.h"
#include "tests/support/slow_store.h"

namespace ropewalk::engine {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

using PrefixCache = EngineFixture;

TEST_F(PrefixCache, ReusesWholePagesButAlwaysComputesTheLastToken) {
  Start();
  EngineRequest request = NewRequest(128);
  EXPECT_EQ(CachedTokens(request), 0);
  counter_.rows = 0;
  EXPECT_EQ(CachedTokens(request), 96);
  EXPECT_EQ(counter_.rows, 32 + 2);
  request.prompt.push_back(1);
  EXPECT_EQ(CachedTokens(request), 128);
  request.prompt[70] ^= 1;
  EXPECT_EQ(CachedTokens(request), 64);
  EXPECT_EQ(counter_.cached_tokens, 96 + 128 + 64);
  EXPECT_EQ(engine_->stats().kv_pages_used, 0);
  EXPECT_EQ(engine_->stats().kv_pages_cached, 4 + 2);
}

TEST_F(PrefixCache, TenantsAndSaltsShareNothing) {
  Start();
  EngineRequest request = NewRequest(40);
  for (const int expected : {0, 32}) {
    for (const auto& [tenant, salt] : {std::pair{"", ""}, {"ab", ""}, {"a", "b"}, {"", "ab"}}) {
      request.tenant = tenant;
      request.cache_salt = salt;
      EXPECT_EQ(CachedTokens(request), expected) << tenant << " " << salt;
    }
  }
  request.cache_salt.resize(1025);
  EXPECT_THAT(Refusal(request), HasSubstr("cache_salt has 1025 bytes"));
}

TEST_F(PrefixCache, ChoicesShareOneComputationOfThePrompt) {
  Start({.kv_cache_bytes = KvBytes(model_, 320 + 8 * 32), .max_batch_tokens = 100});
  std::vector<EngineRequest> choices(8, NewRequest(321, 10));
  for (uint32_t i = 0; i < 8; ++i) choices[i].sampling.choice = i;
  const std::vector<Answer> answers = GenerateTogether(*engine_, choices);
  EXPECT_EQ(counter_.rows, 1 + 320 + 8 * 10);
  EXPECT_EQ(counter_.preemptions, 0);
  for (int i = 0; i < 8; ++i) EXPECT_EQ(answers[i].AllBits(), Cold(choices[i]).AllBits());
}

TEST_F(PrefixCache, AScoredPromptIsComputedFromItsFirstScoredToken) {
  Start();
  EngineRequest request = NewRequest(130, 0);
  request.prompt_logprobs_from = 1;
  EXPECT_EQ(CachedTokens(request), 0);
  EXPECT_EQ(CachedTokens(request), 0);
  request.prompt_logprobs_from = 64;
  EXPECT_EQ(CachedTokens(request), 32);
  request.prompt_logprobs_from = 65;
  EXPECT_EQ(CachedTokens(request), 64);
}

TEST_F(PrefixCache, PagesBehindASlidingWindowAreEvictableNotGone) {
  SlideEverySecondLayer(model_, 40);
  Start();
  EngineRequest request = NewRequest(600, 30);
  EXPECT_EQ(CachedTokens(request), 0);
  EXPECT_EQ(CachedTokens(request), 576);
  request.prompt.resize(300);
  EXPECT_EQ(CachedTokens(request), 288);

  // Both layers' pages for the whole context would take 40.
  Start({.kv_cache_bytes = KvBytes(model_, 12 * 32)});
  EXPECT_EQ(engine_->info().max_context, 640);
  request = NewRequest(600);
  EXPECT_EQ(CachedTokens(request), 0);
  EXPECT_EQ(CachedTokens(request), 576);
}

TEST_F(PrefixCache, KeepsNoPageOfARequestWhoseLogitsWereNotFinite) {
  std::vector<float> table = model_.Values("token_embd.weight");
  table[202 * 64] = NAN;
  model_.Put({"token_embd.weight", DType::kF32, {203, 64}}, table);
  Start({.max_batch_tokens = 40});
  EXPECT_FALSE(Generate(*engine_, {.prompt = std::vector(100, 202)}).end.ok());
  EXPECT_EQ(engine_->stats().kv_pages_cached + engine_->stats().kv_pages_used, 0);
}

using Shift = EngineFixture;

TEST_F(Shift, GoesOnPastTheContextInAPoolOfOneContextUntilMaxTokens) {
  Start({.kv_cache_bytes = KvBytes(model_, 128)});
  EngineRequest request = NewRequest(50, 1000);
  const Answer unshifted = Generate(*engine_, request);
  EXPECT_EQ(unshifted.tokens.size(), 78);
  EXPECT_EQ(unshifted.dropped_tokens, 0);
  request.context_shift = {10};
  Answer answer = Generate(*engine_, request);
  EXPECT_EQ(answer.end.value(), FinishReason::kLength);
  ASSERT_EQ(answer.tokens.size(), 1000);
  // The last logits followed 1,049 tokens, and saw 121.
  EXPECT_EQ(answer.dropped_tokens, 928);
  EXPECT_EQ(counter_.dropped, 928);
  answer.tokens.resize(78);
  EXPECT_EQ(answer.tokens, unshifted.tokens);
}

// With one layer a key depends on its token alone, so a shift must equal cutting the prompt.
TEST_F(Shift, OneLayerSeesExactlyTheKeptAndTheNewestTokens) {
  model_ = RandomModel({.types = {DType::kF32}, .layers = 1});
  Start({.max_context = 150, .kv_type = DType::kF32});
  for (const auto& [size, dropped] : {std::pair{151, 32}, {181, 32}, {183, 64}, {3000, 2880}}) {
    EngineRequest request = NewRequest(size, 1);
    request.top_logprobs = 5;
    EngineRequest cut = request;
    cut.prompt.erase(cut.prompt.begin() + 64, cut.prompt.begin() + 64 + dropped);
    request.context_shift = {33};
    const Answer shifted = Generate(*engine_, request);
    const Answer expected = Generate(*engine_, cut);
    EXPECT_EQ(shifted.dropped_tokens, dropped);
    for (int rank = 0; rank < 5; ++rank) {
      EXPECT_NEAR(shifted.tokens.at(0).top[rank].logprob, expected.tokens.at(0).top[rank].logprob,
                  1e-4);
    }
  }
}

TEST_F(Shift, AChatsNextTurnReusesShiftedPagesOnlyWithTheSameKeep) {
  Start({.max_context = 100});
  EngineRequest request = NewRequest(300, 400);
  request.context_shift = {32};
  const Answer first = Generate(*engine_, request);
  request.max_tokens = 2;
  EXPECT_EQ(CachedTokens(request), 288);
  for (const TokenId token : first.ids()) request.prompt.push_back(token);
  request.prompt.insert(request.prompt.end(), 20, 5);
  EXPECT_EQ(CachedTokens(request), 672);
  request.context_shift = {33};
  EXPECT_EQ(CachedTokens(request), 96);
}

TEST_F(Shift, IsRefusedWithoutRoomToMoveOrWithoutRope) {
  Start({.max_context = 512});
  for (const int keep : {-1, 449, 511, 512, std::numeric_limits<int>::max()}) {
    EXPECT_THAT(Refusal({.prompt = {1}, .context_shift = ContextShift{keep}}),
                HasSubstr("must be from 0 to 448"));
  }
  Start({.max_context = 63});
  EXPECT_THAT(Refusal({.prompt = {1}, .context_shift = ContextShift{}}), HasSubstr("at least 64"));
  model_ = RandomModel({.architecture = "gpt2", .kv_heads = 4});
  Start();
  EXPECT_THAT(Refusal({.prompt = {1}, .context_shift = ContextShift{}}), HasSubstr("gpt2"));
}

class SpillTest : public EngineFixture {
 protected:
  ~SpillTest() override { engine_.reset(); }

  void Restart(int64_t folder_bytes = 1 << 20) {
    Start({.kv_cache_bytes = KvBytes(model_, 192),
           .spill_folder = folder_.path,
           .spill_folder_bytes = folder_bytes});
  }

  // Stops the engine, so that all is written.
  std::vector<fs::path> Files() {
    engine_.reset();
    return {fs::directory_iterator(folder_.path), fs::directory_iterator()};
  }

  TemporaryFolder folder_;
};

TEST_F(SpillTest, EvictedPagesComeBackFromMemoryWithinItsBound) {
  const int64_t bound = KvBytes(model_, 11 * 32);
  Start({.kv_cache_bytes = KvBytes(model_, 192), .spill_memory_bytes = bound});
  const EngineRequest request = NewRequest(170);
  CachedTokens(request);
  CachedTokens(NewRequest(170));
  EXPECT_EQ(counter_.spilled, 5);
  EXPECT_EQ(CachedTokens(request), 160);
  EXPECT_EQ(counter_.restored, 5);
  for (int i = 0; i < 3; ++i) CachedTokens(NewRequest(170));
  EXPECT_EQ(CachedTokens(request), 0);
  EXPECT_LE(engine_->stats().spill_memory_bytes, bound);
}

TEST_F(SpillTest, SurvivesARestartOfTheSameModelAlone) {
  const EngineRequest request = NewRequest(170);
  Restart();
  EXPECT_EQ(CachedTokens(request), 0);
  Restart();
  EXPECT_EQ(CachedTokens(request), 160);
  model_ = RandomModel({}, /*seed=*/2);
  Restart();
  EXPECT_EQ(CachedTokens(request), 0);
  for (const fs::path& file : Files()) {
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST_F(SpillTest, OnlyThoseWhoNeedAPageWaitForItsRead) {
  const EngineRequest request = NewRequest(170);
  Restart();
  CachedTokens(request);
  engine_.reset();
  std::promise<void> disk;
  const auto reads = std::make_shared<std::atomic<int>>();
  const auto stall = [reads, ready = disk.get_future().share()] {
    ++*reads;
    ready.wait();
  };
  Start({.max_context = 192,
         .max_batch_tokens = 64,
         .spill_store = std::make_shared<SlowStore>(folder_.path, stall)});
  Call cancelled(*engine_, request);
  Call first(*engine_, request);
  Call second(*engine_, request);
  EXPECT_EQ(CachedTokens(NewRequest(100, 20)), 0);
  cancelled.Cancel();
  EXPECT_EQ(cancelled.Finish().end.status().code(), absl::StatusCode::kCancelled);
  EXPECT_EQ(counter_.restored, 0);
  disk.set_value();
  for (const Answer& answer : {first.Finish(), second.Finish()}) {
    EXPECT_EQ(answer.cached_tokens, 160);
    EXPECT_EQ(answer.AllBits(), Cold(request).AllBits());
  }
  EXPECT_EQ(*reads, 5);
  EXPECT_EQ(engine_->stats().kv_pages_used, 0);
}

TEST_F(SpillTest, ADamagedFileIsAMissAndIsReplaced) {
  const auto flip = [](int64_t offset) {
    return [offset](const fs::path& path) {
      std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
      const int byte = file.seekg(offset).get();
      file.seekp(offset).put(static_cast<char>(byte ^ 2));
    };
  };
  const std::function<void(const fs::path&)> damages[] = {
      flip(0),     // the magic
      flip(4),     // the version
      flip(8),     // the checksum
      flip(50),    // a token
      flip(5000),  // the page
      [](const fs::path& path) { fs::resize_file(path, 0); },
      [](const fs::path& path) { fs::resize_file(path, fs::file_size(path) - 1); },
      [](const fs::path& path) { fs::resize_file(path, fs::file_size(path) + 1); },
  };
  const EngineRequest request = NewRequest(40);
  Restart();
  CachedTokens(request);
  for (const auto& damage : damages) {
    damage(Files().at(0));
    Restart();
    EXPECT_EQ(CachedTokens(request), 0);
    Restart();
    EXPECT_EQ(CachedTokens(request), 32);
  }
  Restart();
  fs::remove_all(folder_.path);
  EXPECT_EQ(CachedTokens(request), 0);
}

TEST_F(SpillTest, TheFolderKeepsTheNewestPagesWithinItsBoundAndLeavesOtherFilesAlone) {
  std::ofstream(folder_.path + "/notes.rwkv") << "mine";
  std::ofstream(folder_.path + "/" + std::string(32, 'a') + ".rwkv.part-123456") << "torn";
  const int64_t file_bytes = KvBytes(model_, 32) + 4096;
  const EngineRequest old_request = NewRequest(170);
  const EngineRequest new_request = NewRequest(170);
  Restart(5 * file_bytes);
  CachedTokens(old_request);
  CachedTokens(new_request);
  EXPECT_EQ(Files().size(), 1 + 5);
  Restart(3 * file_bytes);
  EXPECT_EQ(CachedTokens(new_request), 96);
  EXPECT_EQ(CachedTokens(old_request), 0);
  EXPECT_THAT(Files(), testing::AllOf(testing::SizeIs(1 + 3),
                                      testing::Contains(folder_.path + "/notes.rwkv")));
}

TEST_F(SpillTest, AFolderThatCannotBeMadeFailsTheLoad) {
  std::ofstream(folder_.path + "/file") << "";
  EXPECT_THAT(Engine::Load(model_, {.device = "cpu", .spill_folder = folder_.path + "/file"})
                  .status()
                  .ToString(),
              HasSubstr("cannot write to the spill folder"));
}

}  // namespace
}  // namespace ropewalk::engine
