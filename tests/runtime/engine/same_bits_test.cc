// The same request returns the same bits, whatever else the engine is doing.
#include <gtest/gtest.h>
#include <xxhash.h>

#include <cstdlib>

#include "kernels/cpu/simd_targets.h"
#include "runtime/models/model.h"
#include "tests/support/mixed_load.h"

namespace ropewalk::engine {
namespace {

constexpr int kContext = 352;

class SameBits : public testing::TestWithParam<RandomModelShape> {
 protected:
  std::unique_ptr<Engine> Load(EngineOptions options) const {
    options.max_context = kContext;
    options.device = "cpu";
    return Engine::Load(model_, options).value();
  }

  const MemoryCheckpoint model_ = RandomModel(GetParam());
};

TEST_P(SameBits, EachRequestOfAMixedLoadMatchesItselfRunAlone) {
  const auto on_cpu = [](EngineOptions& options) { options.device = "cpu"; };
  const models::ModelConfig config = models::ReadModelConfig(model_).value();
  const bool may_slide = config.can_shift && config.needs.kv_layout(DType::kF16).window == 0;
  ModelPair models(GetParam(), /*target_layers=*/GetParam().width > 64 ? 2 : 4);
  StepCounter counter;
  int seed = 2024;
  for (const DType kv_type : {DType::kF16, DType::kF32, DType::kQ8_0}) {
    if (may_slide && kv_type == DType::kF32) SlideEverySecondLayer(models.target, 70);
    CheckMixedLoad(models, {kContext, kv_type, /*requests=*/14, /*trials=*/3, ++seed, on_cpu},
                   counter);
  }
  EXPECT_GT(counter.preemptions, 10);
  EXPECT_GT(counter.shared_steps, 100);
  EXPECT_GT(counter.cached_tokens, 1000);
  EXPECT_GT(counter.evicted, 50);
  EXPECT_GT(counter.restored, 20);
  EXPECT_GT(counter.accepted, 50);
  EXPECT_GT(counter.drafted, counter.accepted + 20);
  EXPECT_EQ(counter.dropped > 0, config.can_shift);
}

TEST_P(SameBits, TwoStepsInFlightAndASlowFolderChangeNothing) {
  const auto on_cpu = [](EngineOptions& options) { options.device = "cpu"; };
  const ModelPair models(GetParam(), /*target_layers=*/GetParam().width > 64 ? 2 : 4);
  StepCounter counter;
  CheckMixedLoad(models,
                 {kContext, DType::kF16, /*requests=*/14, /*trials=*/3, /*seed=*/7, on_cpu,
                  /*asynchronous=*/true},
                 counter);
  EXPECT_GT(counter.overlapped_steps, 50);
  EXPECT_GT(counter.restored, 5);
}

TEST_P(SameBits, AResumedRequestGoesOnExactlyFromAnyCut) {
  const std::unique_ptr<Engine> engine = Load({.threads = 2});
  EngineRequest request = {.prompt = {3, 1, 4, 1, 5},
                           .sampling = {.repetition_penalty = 1.2F,
                                        .presence_penalty = 1,
                                        .frequency_penalty = 1,
                                        .seed = 9},
                           .max_tokens = 12,
                           .logprobs = true};
  Answer rest = Generate(*engine, request);
  for (const TokenId token : rest.ids()) {
    request.resumed.push_back(token);
    rest.tokens.erase(rest.tokens.begin());
    const Answer resumed = Generate(*engine, request);
    EXPECT_EQ(resumed.AllBits(), rest.AllBits());
    EXPECT_EQ(resumed.end.value(), FinishReason::kLength);
  }
  EXPECT_EQ(request.resumed.size(), 12);
}

// These digests were recorded, not derived: they tie every machine and instruction set to one set
// of bits. If a kernel change moves them on purpose, raise kNumericsVersion and record them again.
// If the fingerprint moves too, it was the quantizer that changed the weights.
TEST_P(SameBits, EveryTargetGivesTheRecordedBits) {
  const std::map<std::string, std::string> recorded = {
      {"llama", "rw3-20835042907975e3 5e9d21124b043708"},
      {"qwen2", "rw3-41c370720649014b 5984963c41c48d51"},
      {"qwen3", "rw3-2d48e7fd0fcf022e 84f3623fa82a9f0b"},
      {"gpt2", "rw3-4fe714d885cec0a0 840172fb83b125fc"},
      {"qwen3moe", "rw3-ca79b672da39d7bd 44e56c838d7a3515"},
      {"qwen35", "rw3-002df8725e18b6f9 108108f5ff549d32"},
      {"qwen35moe", "rw3-4e1c096f735bc9cb af38b1526339e7eb"},
      {"gemma3", "rw3-54b3ead1e2becb4d aa39f2d27f55866e"},
      {"gemma4", "rw3-59729fd2af570700 5eed0feb5e4630d1"},
      {"gpt-oss", "rw3-e9edd4812a65839b ed27ba97dd28369f"},
  };
  check::Random random(1);
  const EngineRequest request = {.prompt = RandomTokens(random, 270),
                                 .sampling = {.temperature = 0.9F, .top_p = 0.95F, .seed = 3},
                                 .max_tokens = 20,
                                 .top_logprobs = 2,
                                 .prompt_logprobs_from = 1};
  for (const kernels::cpu::SimdTarget& target : kernels::cpu::SupportedSimdTargets()) {
    setenv("ROPEWALK_SIMD_TARGET", std::string(target.name).c_str(), /*overwrite=*/1);
    const std::unique_ptr<Engine> engine = Load({.threads = 2});
    unsetenv("ROPEWALK_SIMD_TARGET");
    ASSERT_EQ(engine->info().device_name, target.name);
    const std::vector<uint32_t> bits = Generate(*engine, request).AllBits();
    EXPECT_EQ(fmt::format("{} {:016x}", engine->info().fingerprint,
                          XXH3_64bits(bits.data(), bits.size() * sizeof(bits[0]))),
              recorded.at(GetParam().architecture))
        << target.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Models, SameBits, testing::ValuesIn(EveryKindOfModel()),
                         [](const auto& test) { return test.param.TestName(); });

}  // namespace
}  // namespace ropewalk::engine
