// Whole models, through the real engine, on the CUDA backend.
#include <gtest/gtest.h>

#include "kernels/cuda/cuda_backend.h"
#include "tests/support/engine_harness.h"

namespace ropewalk {
namespace {

class CudaModel : public testing::TestWithParam<RandomModelShape> {
 protected:
  std::unique_ptr<engine::Engine> OnGpu(engine::EngineOptions options, bool graphs = true,
                                        engine::EngineObserver* observer = nullptr) const {
    options.max_context = 160;
    options.make_backend = [graphs] { return kernels::cuda::MakeBackend({.graphs = graphs}); };
    return engine::Engine::Load(model_, options, observer).value();
  }

  const MemoryCheckpoint model_ = RandomModel(GetParam());
  check::Random random_{3};
};

// A log-probability is a logit less a constant of its row. With quantized weights, a last-bit
// difference can move an activation to the next int8 code, which is what sets that tolerance.
TEST_P(CudaModel, LogprobsMatchTheCpuBackend) {
  const engine::EngineRequest request = {.prompt = RandomTokens(random_, 140),
                                         .max_tokens = 0,
                                         .top_logprobs = 5,
                                         .prompt_logprobs_from = 1};
  for (const DType kv_type : {DType::kF16, DType::kF32}) {
    const Answer expected = Generate(
        *engine::Engine::Load(model_, {.device = "cpu", .kv_type = kv_type}).value(), request);
    const Answer found = Generate(*OnGpu({.kv_type = kv_type}), request);
    ASSERT_EQ(found.end.status(), OkStatus());
    ASSERT_EQ(found.prompt.size(), 139);
    const double tolerance = IsQuantized(GetParam().types[0]) ? 0.25
                             : kv_type == DType::kF16         ? 0.02
                                                              : 1e-4;
    double squares = 0;
    for (size_t i = 0; i < found.prompt.size(); ++i) {
      EXPECT_NEAR(found.prompt[i].logprob, expected.prompt[i].logprob, tolerance) << i;
      squares += std::pow(found.prompt[i].logprob - expected.prompt[i].logprob, 2);
      for (int rank = 0; rank < 5; ++rank) {
        EXPECT_NEAR(found.prompt[i].top[rank].logprob, expected.prompt[i].top[rank].logprob,
                    tolerance);
      }
    }
    EXPECT_LT(std::sqrt(squares / 139), tolerance / 4);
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

}  // namespace
}  // namespace ropewalk
