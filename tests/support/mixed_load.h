// The property behind every scheduling feature: a request's bits are those of a run alone.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <thread>

#include "runtime/models/model.h"
#include "tests/support/engine_harness.h"
#include "tests/support/slow_store.h"

namespace ropewalk {

struct MixedLoad {
  int context;
  DType kv_type;
  int requests;
  int trials;
  int seed;
  std::function<void(engine::EngineOptions&)> choose_device;
  // In place of drafts from a network: two steps in flight, and a folder whose reads take 10 ms.
  bool asynchronous = false;
};

inline engine::EngineRequest RandomRequest(check::Random& random, std::vector<TokenId> prompt,
                                           const engine::EngineInfo& engine) {
  const auto sometimes = [&] { return check::Between(random, 0, 2) == 0; };
  const auto seldom = [&] { return check::Between(random, 0, 6) == 0; };
  const int context = engine.max_context;
  engine::EngineRequest request = {.prompt = std::move(prompt), .logprobs = true};
  int size = static_cast<int>(request.prompt.size());
  if (engine.can_shift && (size >= context || sometimes())) {
    request.context_shift = {seldom() ? 40 : 0};
    size = std::max(size, check::Between(random, context - 40, context + 70));
  } else {
    // With a long context, some cross attention's first segment boundary.
    size =
        std::max(size, sometimes() ? check::Between(random, context * 2 / 3, context * 5 / 6) : 0);
    size = std::min(size, context - 30);
  }
  for (const TokenId token : RandomTokens(random, size + 20)) request.prompt.push_back(token);
  request.prompt.resize(size + check::Between(random, 1, 20));
  request.max_tokens = check::Between(random, 0, context / 6);
  request.top_logprobs = check::Between(random, 0, 3);
  request.priority = check::Between(random, 0, 2);
  request.tenant = seldom() ? "other" : "";
  request.sampling.seed = random();
  if (seldom()) {
    request.pooling = sometimes() ? models::Pooling::kLast : models::Pooling::kMean;
  } else if (seldom()) {
    request.prompt_logprobs_from = check::Between(random, 1, size + 1);
  }
  if (seldom())
    request.constraint = std::make_shared<RotatingConstraint>(check::Between(random, 1, 50));
  if (seldom()) request.stop_tokens = RandomTokens(random, 4);
  if (sometimes()) request.sampling.temperature = 0;
  if (sometimes()) request.sampling.top_k = 20;
  if (sometimes()) request.sampling.top_p = 0.8F;
  if (sometimes()) request.sampling.min_p = 0.05F;
  if (sometimes()) request.sampling.repetition_penalty = 1.3F;
  if (sometimes()) request.sampling.frequency_penalty = 0.05F;
  // Output of so few tokens repeats itself, which prompt lookup needs.
  if (sometimes()) request.sampling.logit_bias = {{7, 11.0F}, {9, 9.0F}};
  return request;
}

// Requests are new, or another choice of an earlier one, or its next turn, or share its start. The
// reference has no cache and no speculation. Each trial is a restart with the same spill folder.
inline void CheckMixedLoad(const ModelPair& models, const MixedLoad& load, StepCounter& counter) {
  check::Random random(load.seed);
  const auto start = [&](engine::EngineOptions options, engine::EngineObserver* observer) {
    options.max_context = load.context;
    options.kv_type = load.kv_type;
    load.choose_device(options);
    return engine::Engine::Load(models.target, options, observer).value();
  };
  const std::unique_ptr<engine::Engine> alone = start({.threads = 1,
                                                       .prefix_cache = false,
                                                       .prompt_lookup = false,
                                                       .own_drafts = false,
                                                       .overlap_steps = false},
                                                      nullptr);
  std::vector<engine::EngineRequest> requests;
  std::vector<Answer> expected;
  for (int i = 0; i < load.requests; ++i) {
    const int kind = i == 0 ? 0 : check::Between(random, 0, 4);
    const int earlier = i == 0 ? 0 : check::Between(random, std::max(0, i - 3), i - 1);
    std::vector<TokenId> prompt = kind == 0 ? RandomTokens(random, 30) : requests[earlier].prompt;
    if (kind == 1) prompt.resize(check::Between(random, 0, static_cast<int>(prompt.size())));
    if (kind == 2 || kind == 3) {
      for (const TokenId token : expected[earlier].ids()) prompt.push_back(token);
    }
    engine::EngineRequest request =
        kind == 4 ? requests[earlier] : RandomRequest(random, prompt, alone->info());
    request.claimed.reset();
    request.sampling.choice = kind == 4 ? i : 0;
    expected.push_back(Generate(*alone, request));
    // Claims of the right output change only how many tokens a step yields.
    if (i % 5 == 4 && !request.pooling) request.claimed = expected.back().ids();
    requests.push_back(std::move(request));
  }

  const TemporaryFolder folder;
  for (int trial = 0; trial < load.trials; ++trial) {
    const bool own_drafts = !load.asynchronous && trial % 3 == 1 &&
                            models::ReadModelConfig(models.target, {.predicts = true})->predicts;
    // The small pool and the priorities force evictions and preemptions.
    const auto kv_bytes = [&](int least, int most) {
      const int64_t bytes =
          KvBytes(models.target, check::Between(random, least, most), load.kv_type);
      // A prediction head has keys and values too.
      return own_drafts ? bytes * 2 : bytes;
    };
    engine::EngineOptions options = {
        .threads = check::Between(random, 1, 3),
        .kv_cache_bytes = kv_bytes(load.context, 2 * load.context),
        .max_batch_tokens =
            trial % 3 == 2 ? check::Between(random, 3, 20) : check::Between(random, 21, 300),
        .max_sequences = check::Between(random, 2, load.requests),
        .spill_memory_bytes = trial % 2 == 0 ? kv_bytes(64, load.context) : 0,
        .spill_folder = trial % 3 == 2 ? "" : folder.path,
        .prompt_lookup = trial % 3 != 1};
    if (trial % 3 != 0) options.open_draft_model = DraftsFrom(models.draft);
    options.own_drafts = own_drafts;
    options.fixed_step_cost = trial % 2 == 0 ? 4 : 32;
    if (load.asynchronous) {
      options.prompt_lookup = trial % 2 == 1;
      options.open_draft_model = nullptr;
      options.overlap_steps = true;
      options.spill_store = std::make_shared<SlowStore>(
          folder.path, [] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); });
    }
    std::unique_ptr<engine::Engine> engine = start(options, &counter);
    ASSERT_EQ(engine->info().fingerprint, alone->info().fingerprint);

    // Requests arrive between steps. Until the last has, fillers keep the steps coming.
    std::vector<Call> calls;
    std::vector<Call> fillers;
    std::latch all_sent(load.requests);
    const engine::EngineRequest filler = {.prompt = {1}, .max_tokens = 1};
    counter.after_step = [&, sent = 0, arrivals = check::Random(random())]() mutable {
      while (sent < load.requests && check::Between(arrivals, 0, 2) == 0) {
        calls.emplace_back(*engine, requests[sent++]);
        all_sent.count_down();
      }
      if (sent < load.requests) fillers.emplace_back(*engine, filler);
    };
    Generate(*engine, filler);
    all_sent.wait();
    for (Call& call : fillers) call.Finish();
    for (int i = 0; i < load.requests; ++i) {
      SCOPED_TRACE(fmt::format("seed {}, trial {}, request {}", load.seed, trial, i));
      const Answer answer = calls[i].Finish();
      EXPECT_EQ(answer.end.value(), expected[i].end.value());
      EXPECT_EQ(answer.AllBits(), expected[i].AllBits());
      EXPECT_EQ(answer.dropped_tokens, expected[i].dropped_tokens);
    }
    counter.overlapped_steps += engine->stats().overlapped_steps;
    EXPECT_EQ(engine->stats().kv_pages_used, 0);
    EXPECT_EQ(engine->stats().draft_pages_used, 0);
    // A step may still be in flight, with the row that followed a stop token.
    engine.reset();
    counter.after_step = nullptr;
  }
}

}  // namespace ropewalk
