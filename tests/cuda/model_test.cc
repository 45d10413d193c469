// Whole models, through the real engine, on the CUDA backend.
#include <gtest/gtest.h>

#include "kernels/cuda/cuda_backend.h"
#include "tests/support/engine_harness.h"

namespace ropewalk {
namespace {

constexpr int kContext = 160;

void ExpectTheCpusBits(const MemoryCheckpoint& model, DType kv_type, int prompt) {
  SCOPED_TRACE(Info(kv_type).name);
  engine::EngineOptions options = {.device = "cpu", .max_context = kContext, .kv_type = kv_type};
  const auto cpu = engine::Engine::Load(model, options).value();
  options.make_backend = [] { return kernels::cuda::MakeBackend({}); };
  const auto gpu = engine::Engine::Load(model, options).value();
  EXPECT_EQ(gpu->info().fingerprint, cpu->info().fingerprint);
  check::Random random(3);
  const engine::EngineRequest requests[] = {
      {.prompt = RandomTokens(random, prompt),
       .sampling = {.top_p = 0.9F, .seed = 4},
       .max_tokens = 3,
       .top_logprobs = 5,
       .prompt_logprobs_from = 1},
      {.prompt = RandomTokens(random, 5), .pooling = models::Pooling::kMean}};
  for (const engine::EngineRequest& request : requests) {
    const Answer found = Generate(*gpu, request);
    ASSERT_EQ(found.end.status(), OkStatus());
    ASSERT_FALSE(found.AllBits().empty());
    EXPECT_EQ(found.AllBits(), Generate(*cpu, request).AllBits());
  }
}

class CudaModel : public testing::TestWithParam<RandomModelShape> {
 protected:
  std::unique_ptr<engine::Engine> OnGpu(engine::EngineOptions options, bool graphs = true,
                                        engine::EngineObserver* observer = nullptr) const {
    options.max_context = kContext;
    options.make_backend = [graphs] { return kernels::cuda::MakeBackend({.graphs = graphs}); };
    return engine::Engine::Load(model_, options, observer).value();
  }

  const MemoryCheckpoint model_ = RandomModel(GetParam());
  check::Random random_{3};
};

TEST_P(CudaModel, TokensLogprobsAndEmbeddingsAreTheCpusToTheBit) {
  for (const DType kv_type : {DType::kF16, DType::kF32, DType::kQ8_0}) {
    ExpectTheCpusBits(model_, kv_type, /*prompt=*/130);
  }
}

TEST_P(CudaModel, PagesSavedByOneDeviceAreHitByTheOther) {
  // A recurrent state is saved some way before the prompt's end.
  const engine::EngineRequest request = {
      .prompt = RandomTokens(random_, 60), .max_tokens = 2, .logprobs = true};
  for (const bool cpu_first : {false, true}) {
    const TemporaryFolder folder;
    const engine::EngineOptions options = {
        .device = "cpu", .max_context = kContext, .spill_folder = folder.path};
    const auto answer_on = [&](bool cpu) {
      return Generate(*(cpu ? engine::Engine::Load(model_, options).value() : OnGpu(options)),
                      request);
    };
    const Answer computed = answer_on(cpu_first);
    const Answer restored = answer_on(!cpu_first);
    EXPECT_EQ(restored.cached_tokens, 32);
    EXPECT_EQ(restored.AllBits(), computed.AllBits());
  }
}

TEST_P(CudaModel, BatchedWithGraphsEqualsAloneWithout) {
  std::vector<engine::EngineRequest> requests;
  for (const int prompt : {123, 3, 28, 70, 1}) {
    requests.push_back({.prompt = RandomTokens(random_, prompt),
                        .sampling = {.top_k = prompt % 2 * 30,
                                     .top_p = 0.9F,
                                     .repetition_penalty = 1.1F,
                                     .seed = 5},
                        .max_tokens = 10,
                        .top_logprobs = 2,
                        .priority = prompt % 3});
  }
  std::vector<Answer> expected;
  expected.reserve(requests.size());
  const std::unique_ptr<engine::Engine> alone = OnGpu({.max_sequences = 1}, /*graphs=*/false);
  for (const engine::EngineRequest& request : requests)
    expected.push_back(Generate(*alone, request));

  StepCounter counter;
  for (const auto& [budget, pool_tokens] : {std::pair{512, 512}, {19, 192}}) {
    const auto engine =
        OnGpu({.kv_cache_bytes = KvBytes(model_, pool_tokens), .max_batch_tokens = budget}, true,
              &counter);
    std::vector<Call> calls;
    calls.reserve(requests.size());
    for (const engine::EngineRequest& request : requests) calls.emplace_back(*engine, request);
    for (size_t i = 0; i < calls.size(); ++i) {
      const Answer answer = calls[i].Finish();
      ASSERT_EQ(answer.end.status(), OkStatus());
      EXPECT_EQ(answer.AllBits(), expected[i].AllBits())
          << "budget " << budget << ", request " << i;
    }
  }
  EXPECT_GT(counter.shared_steps, 10);
}

INSTANTIATE_TEST_SUITE_P(Models, CudaModel, testing::ValuesIn(EveryKindOfModel()),
                         [](const auto& test) { return test.param.TestName(); });

class CudaWeights : public testing::TestWithParam<DTypeInfo> {};

TEST_P(CudaWeights, AModelOfThisTypeGivesTheCpusBits) {
  const int size = std::max(GetParam().block_size, 32);
  const MemoryCheckpoint model = RandomModel({.architecture = "qwen3moe",
                                              .types = {GetParam().type},
                                              .layers = 1,
                                              .width = size,
                                              .hidden = size,
                                              .heads = 2,
                                              .kv_heads = 1,
                                              .head_dim = size / 2});
  for (const DType kv_type : {DType::kF16, DType::kF32, DType::kQ8_0}) {
    ExpectTheCpusBits(model, kv_type, /*prompt=*/4);
  }
}

INSTANTIATE_TEST_SUITE_P(Models, CudaWeights,
                         testing::ValuesIn(AllDTypes().begin(), AllDTypes().end()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace ropewalk
