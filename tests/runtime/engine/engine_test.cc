#include <gmock/gmock.h>

#include <cmath>
#include <future>
#include <set>
#include <thread>

#include "base/retry_hint.h"
#include "tests/runtime/engine/engine_fixture.h"

namespace ropewalk::engine {
namespace {

using absl::StatusCode;
using testing::HasSubstr;

class EngineTest : public EngineFixture {
 protected:
  // A request that nobody reads stops at kMaxUnreadTokens, and so stays open.
  Call StartUnread(EngineRequest request = {.prompt = {1}}) {
    const auto tokens = [&] { return counter_.steps + counter_.accepted; };
    const int stalled = tokens() + RequestHandle::kMaxUnreadTokens;
    Call call(*engine_, std::move(request));
    while (tokens() < stalled) std::this_thread::yield();
    return call;
  }
};

TEST_F(EngineTest, EndsAtAStopTokenAtMaxTokensOrAtAFullContext) {
  Engine& engine = Start({.max_context = 40});
  EngineRequest request = {.prompt = {1, 2, 3}};
  const Answer full = Generate(engine, request);
  EXPECT_EQ(full.tokens.size(), 37);
  EXPECT_EQ(full.end.value(), FinishReason::kLength);

  request.max_tokens = 5;
  EXPECT_EQ(Generate(engine, request).tokens.size(), 5);
  request.max_tokens = 0;
  EXPECT_EQ(Generate(engine, request).tokens.size(), 0);

  request.max_tokens = std::numeric_limits<int>::max();
  request.stop_tokens = {202, full.tokens[1].id};
  const Answer stopped = Generate(engine, request);
  EXPECT_THAT(stopped.ids(), testing::ElementsAre(full.tokens[0].id, full.tokens[1].id));
  EXPECT_EQ(stopped.end.value(), FinishReason::kStop);

  request.resumed = stopped.ids();
  const Answer resumed = Generate(engine, request);
  EXPECT_EQ(resumed.tokens.size(), 0);
  EXPECT_EQ(resumed.end.value(), FinishReason::kStop);
}

TEST_F(EngineTest, ScoringAnAnswerAsAPromptGivesItsOwnLogprobs) {
  Engine& engine = Start();
  EngineRequest request = {.prompt = {5, 6}, .max_tokens = 150, .top_logprobs = 2};
  const Answer generated = Generate(engine, request);
  for (const TokenId token : generated.ids()) request.prompt.push_back(token);
  request.max_tokens = 0;
  request.prompt_logprobs_from = 2;
  EXPECT_EQ(Generate(engine, request).prompt, generated.tokens);
}

TEST_F(EngineTest, EachSeedAndChoiceHasItsOwnAnswer) {
  Engine& engine = Start();
  std::set<std::vector<TokenId>> answers;
  for (int repeat = 0; repeat < 2; ++repeat) {
    for (const uint64_t seed : {uint64_t{0}, uint64_t{1}, uint64_t{1} << 32}) {
      for (const uint32_t choice : {0, 1}) {
        const SamplingParams sampling = {.seed = seed, .choice = choice};
        answers.insert(
            Generate(engine, {.prompt = {1}, .sampling = sampling, .max_tokens = 8}).ids());
      }
    }
  }
  EXPECT_EQ(answers.size(), 6);
}

TEST_F(EngineTest, RefusesABadRequestByName) {
  Engine& engine = Start({.max_context = 64});
  const std::pair<EngineRequest, const char*> cases[] = {
      {{}, "the prompt is empty"},
      {{.prompt = std::vector(64, 1)}, "prompt has 64 tokens, but the context holds 64"},
      {{.prompt = {203}}, "token id 203"},
      {{.prompt = {-1}}, "token id -1"},
      {{.prompt = {1}, .resumed = {999}}, "resume_token_ids has token id 999"},
      {{.prompt = {1}, .resumed = std::vector(64, 1)}, "have 65 tokens"},
      {{.prompt = {1}, .sampling = {.temperature = NAN}}, "temperature is nan"},
      {{.prompt = {1}, .sampling = {.temperature = INFINITY}}, "temperature is inf"},
      {{.prompt = {1}, .sampling = {.temperature = -1}}, "temperature is -1"},
      {{.prompt = {1}, .sampling = {.top_k = -1}}, "top_k"},
      {{.prompt = {1}, .sampling = {.top_p = 0}}, "top_p"},
      {{.prompt = {1}, .sampling = {.min_p = 2}}, "min_p"},
      {{.prompt = {1}, .sampling = {.repetition_penalty = 0}}, "repetition_penalty"},
      {{.prompt = {1}, .sampling = {.presence_penalty = NAN}}, "presence_penalty"},
      {{.prompt = {1}, .sampling = {.frequency_penalty = 3}}, "frequency_penalty"},
      {{.prompt = {1}, .sampling = {.logit_bias = {{203, 1}}}}, "logit_bias has token id 203"},
      {{.prompt = {1}, .sampling = {.logit_bias = {{1, NAN}}}}, "logit_bias is nan"},
      {{.prompt = {1}, .max_tokens = -1}, "max_tokens"},
      {{.prompt = {1}, .stop_tokens = {-5}}, "stop_token_ids"},
      {{.prompt = {1}, .top_logprobs = 21}, "top_logprobs"},
  };
  for (const auto& [request, message] : cases) {
    const Status status = engine.Submit(request, {}).status();
    EXPECT_EQ(status.code(), StatusCode::kInvalidArgument);
    EXPECT_THAT(std::string(Message(status)), HasSubstr(message));
  }
  EXPECT_TRUE(Generate(engine, {.prompt = {1}}).end.ok());
}

TEST_F(EngineTest, ARequestLargerThanThePoolIsRefusedOrEndsWithLength) {
  Engine& engine = Start({.max_context = 640, .kv_cache_bytes = KvBytes(model_, 96)});
  EXPECT_FALSE(engine.Submit({.prompt = RandomTokens(random_, 200)}, {}).ok());
  Call first(engine, {.prompt = RandomTokens(random_, 20), .max_tokens = 500});
  Call second(engine, {.prompt = RandomTokens(random_, 30), .max_tokens = 500});
  EXPECT_EQ(second.Finish().tokens.size(), 66);
  EXPECT_EQ(first.Finish().end.value(), FinishReason::kLength);
}

TEST_F(EngineTest, ASlowReaderStallsOnlyItself) {
  Engine& engine = Start({.kv_cache_bytes = KvBytes(model_, 320)});
  const EngineRequest slow_request = {.prompt = {1}, .max_tokens = 300, .logprobs = true};
  const Answer expected = Generate(engine, slow_request);
  Call slow = StartUnread(slow_request);
  // This needs the pages that the stalled request holds.
  EXPECT_EQ(Generate(engine, {.prompt = RandomTokens(random_, 200), .max_tokens = 9}).tokens.size(),
            9);
  EXPECT_EQ(engine.stats().waiting, 1);
  EXPECT_EQ(slow.Finish().AllBits(), expected.AllBits());
}

TEST_F(EngineTest, ACancelledPromptGetsNoFurtherStep) {
  Engine& engine = Start({.max_batch_tokens = 8});
  std::promise<Call*> submitted;
  counter_.after_step = [&, call = submitted.get_future().share()] {
    if (counter_.steps == 3) call.get()->Cancel();
  };
  Call call(engine, {.prompt = RandomTokens(random_, 400)});
  submitted.set_value(&call);
  EXPECT_EQ(call.Finish().end.status().code(), StatusCode::kCancelled);
  EXPECT_EQ(counter_.steps, 3);
  EXPECT_EQ(engine.stats().kv_pages_used, 0);
}

TEST_F(EngineTest, ADeadlineEndsARequestEvenWhileTheEngineIsIdle) {
  Engine& engine = Start();
  Call expired(engine, {.prompt = {1}, .deadline = Clock::now()});
  EXPECT_EQ(expired.Finish().end.status().code(), StatusCode::kDeadlineExceeded);
  EXPECT_EQ(counter_.steps, 0);

  Call unread(engine, {.prompt = {1}, .deadline = Clock::now() + std::chrono::milliseconds(300)});
  while (engine.stats().running + engine.stats().waiting > 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  EXPECT_EQ(unread.Finish().end.status().code(), StatusCode::kDeadlineExceeded);
  EXPECT_EQ(engine.stats().kv_pages_used, 0);
}

TEST_F(EngineTest, AFullQueueRefusesAtOnce) {
  Engine& engine = Start({.max_sequences = 1, .max_queue = 1});
  Call first = StartUnread();
  Call second = StartUnread();
  EXPECT_EQ(engine.Submit({.prompt = {1}}, {}).status().code(), StatusCode::kResourceExhausted);
  first.Cancel();
  EXPECT_EQ(first.Finish().end.status().code(), StatusCode::kCancelled);
  EXPECT_TRUE(Generate(engine, {.prompt = {1}, .max_tokens = 1}).end.ok());
}

TEST_F(EngineTest, OneTenantCannotFillTheQueue) {
  Engine& engine = Start({.max_sequences = 2, .max_queue = 8});
  // Nobody reads these, so they stay open.
  std::vector<std::shared_ptr<RequestHandle>> open;
  const auto flood = [&](const std::string& tenant) {
    for (int accepted = 0;; ++accepted) {
      const auto handle = engine.Submit({.prompt = {1}, .tenant = tenant}, {});
      if (!handle.ok()) {
        EXPECT_EQ(handle.status().code(), StatusCode::kResourceExhausted);
        EXPECT_TRUE(RetryHint(handle.status()).has_value());
        return accepted;
      }
      open.push_back(*handle);
    }
  };
  EXPECT_EQ(flood("first"), 2 + 4);
  EXPECT_EQ(flood("second"), 3);
  EXPECT_EQ(flood("third"), 1);
  EXPECT_EQ(flood("fourth"), 0);
}

TEST_F(EngineTest, AWeightIsFoundByNameAndOutlivesTheEngine) {
  const Matrix weight = Start().FindWeight("blk.1.ffn_up.weight").value();
  EXPECT_EQ(engine_->FindWeight("blk.9.ffn_up.weight").status().code(), StatusCode::kNotFound);
  engine_.reset();
  EXPECT_EQ(std::tuple(weight.type, weight.rows, weight.columns), std::tuple(DType::kQ8_0, 96, 64));
  EXPECT_LT(std::count(weight.packed.get(), weight.packed.get() + 1000, std::byte{0}), 500);
}

TEST_F(EngineTest, DestroyingTheEngineEndsOpenRequests) {
  Start();
  Call call = StartUnread();
  engine_.reset();
  call.Cancel();
  EXPECT_EQ(call.Finish().end.status().code(), StatusCode::kUnavailable);
}

TEST_F(EngineTest, NonFiniteLogitsFailOneRequestAndTheirPagesHarmNoOther) {
  std::vector<float> table = model_.Values("token_embd.weight");
  table[202 * 64] = NAN;
  model_.Put({"token_embd.weight", DType::kF32, {203, 64}}, table);
  Engine& engine = Start();
  const EngineRequest healthy = {.prompt = {1, 2},
                                 .sampling = {.logit_bias = {{202, -100}}},
                                 .max_tokens = 40,
                                 .logprobs = true};
  const Answer expected = Generate(engine, healthy);

  Call poisoned(engine, {.prompt = std::vector(100, 202)});
  Call beside(engine, healthy);
  EXPECT_THAT(std::string(Message(poisoned.Finish().end.status())), HasSubstr("not finite"));
  EXPECT_EQ(beside.Finish().AllBits(), expected.AllBits());
  EXPECT_EQ(Generate(engine, healthy).AllBits(), expected.AllBits());
}

TEST_F(EngineTest, RacingCancelsAndDeadlinesEndEachRequestOnce) {
  Engine& engine = Start({.max_sequences = 4});
  std::vector<std::jthread> clients;
  clients.reserve(8);
  std::atomic<int> ended = 0;
  for (int client = 0; client < 8; ++client) {
    clients.emplace_back([&, client] {
      check::Random random(client);
      for (int i = 0; i < 200; ++i) {
        const auto deadline =
            Clock::now() + std::chrono::microseconds(check::Between(random, 0, 2000));
        Call call(engine, {.prompt = {1, 2}, .max_tokens = 2, .deadline = deadline});
        if (i % 3 == 0) call.Cancel();
        const Answer answer = call.Finish();
        ended += answer.end.ok() == (answer.tokens.size() == 2) ? 1 : 0;
      }
    });
  }
  clients.clear();
  EXPECT_EQ(ended, 1600);
  EXPECT_EQ(engine.stats().running + engine.stats().waiting + engine.stats().kv_pages_used, 0);
}

TEST_F(EngineTest, TheFingerprintFollowsWhatChangesBits) {
  std::set<std::string> fingerprints = {Start().info().fingerprint};
  EXPECT_TRUE(fingerprints.contains(Start({.max_batch_tokens = 7}).info().fingerprint));
  EXPECT_TRUE(fingerprints.contains(Start({.max_context = 100}).info().fingerprint));
  fingerprints.insert(Start({.kv_type = DType::kF32}).info().fingerprint);
  model_.settings().Set("llama.rope.freq_base", 5e5F);
  fingerprints.insert(Start().info().fingerprint);
  model_.Put({"blk.1.ffn_norm.weight", DType::kF32, {64}}, std::vector<float>(64, 1));
  fingerprints.insert(Start().info().fingerprint);
  EXPECT_EQ(fingerprints.size(), 4);
}

TEST_F(EngineTest, ALoadCanBeAbandoned) {
  EXPECT_EQ(Engine::Load(model_, {.abandon_load = [] { return true; }}).status().code(),
            StatusCode::kCancelled);
}

}  // namespace
}  // namespace ropewalk::engine
