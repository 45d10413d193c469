// The same request returns the same bits, whatever else the engine is doing.
#include <gtest/gtest.h>
#include <xxhash.h>

#include <cstdlib>
#include <latch>

#include "kernels/cpu/simd_kernels.h"
#include "tests/support/engine_harness.h"

namespace ropewalk {
namespace {

constexpr int kContext = 352;

EngineRequest RandomRequest(Random& random) {
  const auto sometimes = [&] { return Between(random, 0, 2) == 0; };
  EngineRequest request = {.logprobs = true};
  // Some cross attention's first segment boundary, in the prompt or in the output.
  request.prompt =
      RandomTokens(random, sometimes() ? Between(random, 230, 290) : Between(random, 1, 70));
  request.max_tokens = Between(random, 0, 60);
  request.top_logprobs = Between(random, 0, 3);
  request.priority = Between(random, 0, 2);
  request.sampling.seed = random();
  if (sometimes()) request.prompt_logprobs_from = Between(random, 1, 40);
  if (sometimes()) request.stop_tokens = RandomTokens(random, 4);
  if (sometimes()) request.sampling.temperature = 0;
  if (sometimes()) request.sampling.top_k = 20;
  if (sometimes()) request.sampling.top_p = 0.8F;
  if (sometimes()) request.sampling.min_p = 0.05F;
  if (sometimes()) request.sampling.repetition_penalty = 1.3F;
  if (sometimes()) request.sampling.frequency_penalty = 0.5F;
  if (sometimes()) request.sampling.logit_bias = {{7, 3.0F}};
  return request;
}

class SameBits : public testing::TestWithParam<RandomModelShape> {
 protected:
  std::unique_ptr<Engine> Load(EngineOptions options, EngineObserver* observer = nullptr) const {
    options.max_context = kContext;
    options.device = "cpu";
    return Engine::Load(model_, options, observer).value();
  }

  const MemoryCheckpoint model_ = RandomModel(GetParam());
};

TEST_P(SameBits, EachRequestOfAMixedLoadMatchesItselfRunAlone) {
  constexpr int kRequests = 12;
  Random random(2024);
  StepCounter counter;
  for (const DType kv_type : {DType::kF16, DType::kF32}) {
    const std::unique_ptr<Engine> alone = Load({.threads = 1, .kv_type = kv_type});
    std::vector<EngineRequest> requests;
    std::vector<Answer> expected;
    for (int i = 0; i < kRequests; ++i) {
      requests.push_back(RandomRequest(random));
      expected.push_back(Generate(*alone, requests.back()));
    }
    for (int trial = 0; trial < 4; ++trial) {
      // Requests arrive between steps, so a trial is the same on every run. The small pool and the
      // priorities force preemptions.
      const EngineOptions options = {
          .threads = Between(random, 1, 5),
          .kv_cache_bytes = KvBytes(model_, Between(random, kContext, 2 * kContext), kv_type),
          .kv_type = kv_type,
          .max_batch_tokens = trial % 2 == 0 ? Between(random, 3, 20) : Between(random, 21, 300),
          .max_sequences = Between(random, 2, kRequests)};
      const std::unique_ptr<Engine> engine = Load(options, &counter);
      ASSERT_EQ(engine->info().fingerprint, alone->info().fingerprint);
      std::vector<Call> calls;
      std::latch all_sent(kRequests);
      counter.after_step = [&] {
        while (calls.size() < kRequests && (calls.empty() || Between(random, 0, 2) != 0)) {
          calls.emplace_back(*engine, requests[calls.size()]);
          all_sent.count_down();
        }
      };
      Call bystander(*engine, {.prompt = {1}, .max_tokens = 200, .priority = 1});
      all_sent.wait();
      for (int i = 0; i < kRequests; ++i) {
        const Answer answer = calls[i].Finish();
        ASSERT_EQ(answer.end.value(), expected[i].end.value());
        ASSERT_EQ(answer.AllBits(), expected[i].AllBits())
            << "trial " << trial << ", request " << i;
      }
      bystander.Cancel();
      bystander.Finish();
      EXPECT_EQ(engine->stats().kv_pages_used, 0);
    }
  }
  EXPECT_GT(counter.preemptions, 10);
  EXPECT_GT(counter.shared_steps, 100);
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
      {"llama", "rw1-cpu-baa5d81319ff22f9 f16116e3fca350fe"},
      {"qwen2", "rw1-cpu-0a95090abfa2987e be49342ea6c0f2eb"},
      {"qwen3", "rw1-cpu-3bd9bbfd468dc607 1cb51e1087df2087"},
      {"gpt2", "rw1-cpu-25fe030d525152eb 0dd55efa0d17f714"},
  };
  Random random(1);
  const EngineRequest request = {.prompt = RandomTokens(random, 270),
                                 .sampling = {.temperature = 0.9F, .top_p = 0.95F, .seed = 3},
                                 .max_tokens = 20,
                                 .top_logprobs = 2,
                                 .prompt_logprobs_from = 1};
  for (const SimdTarget& target : SupportedSimdTargets()) {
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
                         [](const auto& test) { return test.param.architecture; });

}  // namespace
}  // namespace ropewalk
