// The engine's features on the CUDA backend, under the SIMT executor. It is slow, so all is small.
#include "kernels/cuda/cuda_backend.h"
#include "tests/support/mixed_load.h"

namespace ropewalk {
namespace {

TEST(SameBitsOnCuda, EachRequestOfAMixedLoadMatchesItselfRunAlone) {
  const auto on_cuda = [](EngineOptions& options) {
    options.make_backend = [] { return cuda::MakeBackend({.graphs = true}); };
  };
  ModelPair models({.width = 32, .hidden = 32, .heads = 2, .kv_heads = 1}, /*target_layers=*/2);
  StepCounter counter;
  CheckMixedLoad(models, {96, DType::kF16, /*requests=*/6, /*trials=*/2, /*seed=*/1, on_cuda},
                 counter);
  SlideEverySecondLayer(models.target, 40);
  CheckMixedLoad(models, {96, DType::kQ8_0, /*requests=*/6, /*trials=*/2, /*seed=*/2, on_cuda},
                 counter);
  EXPECT_GT(counter.cached_tokens, 0);
  EXPECT_GT(counter.evicted, 0);
  EXPECT_GT(counter.restored, 0);
  EXPECT_GT(counter.accepted, 0);
  EXPECT_GT(counter.dropped, 0);
}

TEST(SameBitsOnCuda, TwoStepsInFlightAndASlowFolderChangeNothing) {
  const auto on_cuda = [](EngineOptions& options) {
    options.make_backend = [] { return cuda::MakeBackend({.graphs = true}); };
  };
  for (const char* architecture : {"llama", "qwen35"}) {
    const ModelPair models(
        {.architecture = architecture, .width = 32, .hidden = 32, .heads = 2, .kv_heads = 1},
        /*target_layers=*/2);
    StepCounter counter;
    CheckMixedLoad(
        models,
        {96, DType::kF16, /*requests=*/6, /*trials=*/2, /*seed=*/1, on_cuda, /*asynchronous=*/true},
        counter);
    EXPECT_GT(counter.overlapped_steps, 10);
    EXPECT_GT(counter.restored, 0);
  }
}

TEST(SameBitsOnCuda, RecurrentStatesAreSavedRestoredAndTakenBack) {
  const auto on_cuda = [](EngineOptions& options) {
    options.make_backend = [] { return cuda::MakeBackend({.graphs = true}); };
  };
  const ModelPair models({.architecture = "qwen35",
                          .width = 32,
                          .hidden = 32,
                          .heads = 2,
                          .kv_heads = 1,
                          .has_head = true},
                         /*target_layers=*/2);
  StepCounter counter;
  CheckMixedLoad(models, {96, DType::kF16, /*requests=*/6, /*trials=*/2, /*seed=*/2, on_cuda},
                 counter);
  EXPECT_GT(counter.cached_tokens, 0);
  EXPECT_GT(counter.accepted, 0);
  EXPECT_GT(counter.drafted, counter.accepted);
}

}  // namespace
}  // namespace ropewalk
