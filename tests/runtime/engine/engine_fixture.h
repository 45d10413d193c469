#pragma once

#include <gmock/gmock.h>

#include "tests/support/engine_harness.h"

namespace ropewalk::engine {

class EngineFixture : public testing::Test {
 protected:
  // Stops the engine that is running, if one is.
  Engine& Start(EngineOptions options = {}) {
    options.threads = 1;
    options.device = "cpu";
    options.fixed_step_cost = 4;
    engine_.reset();
    engine_ = Engine::Load(model_, options, &counter_).value();
    return *engine_;
  }

  // The answer of an engine with no cache and no speculation.
  Answer Cold(const EngineRequest& request) const {
    const EngineOptions options = {.device = "cpu",
                                   .threads = 1,
                                   .max_context = engine_->info().max_context,
                                   .kv_type = engine_->info().kv_type,
                                   .prefix_cache = false,
                                   .prompt_lookup = false,
                                   .own_drafts = false};
    return Generate(*Engine::Load(model_, options).value(), request);
  }

  // Checks the answer's bits, and returns how many of the prompt's tokens were cached.
  int CachedTokens(const EngineRequest& request) {
    const Answer answer = Generate(*engine_, request);
    EXPECT_EQ(answer.end.status(), OkStatus());
    EXPECT_EQ(answer.AllBits(), Cold(request).AllBits());
    return answer.cached_tokens;
  }

  EngineRequest NewRequest(int prompt_size, int max_tokens = 3) {
    return {
        .prompt = RandomTokens(random_, prompt_size), .max_tokens = max_tokens, .logprobs = true};
  }

  std::string Refusal(const EngineRequest& request) {
    return engine_->Submit(request, {}).status().ToString();
  }

  MemoryCheckpoint model_ = RandomModel();
  StepCounter counter_;
  std::unique_ptr<Engine> engine_;
  check::Random random_{4};
};

}  // namespace ropewalk::engine
