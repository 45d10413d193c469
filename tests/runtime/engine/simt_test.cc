// The engine's features on the CUDA backend, under the SIMT executor. It is slow, so all is small.
#include "kernels/cuda/cuda_backend.h"
#include "runtime/engine/loader.h"
#include "tests/support/mixed_load.h"

namespace ropewalk::engine {
namespace {

TEST(SameBitsOnCuda, EachRequestOfAMixedLoadMatchesItselfRunAlone) {
  const auto on_cuda = [](EngineOptions& options) {
    options.make_backend = [] { return kernels::cuda::MakeBackend({.graphs = true}); };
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
    options.make_backend = [] { return kernels::cuda::MakeBackend({.graphs = true}); };
  };
  for (const char* architecture : {"llama", "qwen35"}) {
    const ModelPair models(
        {.architecture = architecture, .width = 32, .hidden = 32, .heads = 2, .kv_heads = 1},
        /*target_layers=*/2);
    StepCounter counter;
    CheckMixedLoad(
        models,
        {96, DType::kF16, /*requests=*/9, /*trials=*/2, /*seed=*/1, on_cuda, /*asynchronous=*/true},
        counter);
    EXPECT_GT(counter.overlapped_steps, 10);
    EXPECT_GT(counter.restored, 0);
  }
}

TEST(Batch, GivenRowsTakeThePlaceOfTokensAndPositionsAreApartFromTheCache) {
  const MemoryCheckpoint checkpoint = RandomModel();
  const EngineOptions on_cuda = {.make_backend = [] { return kernels::cuda::MakeBackend({}); }};
  for (const EngineOptions& options : {EngineOptions{.device = "cpu"}, on_cuda}) {
    const LoadedModel model = LoadOnDevice(checkpoint, options).value();
    ModelRunner& runner = *model.runner;
    const auto last_state = [&](std::vector<TokenId> tokens,
                                const std::function<void(Batch&)>& change) {
      Sequence sequence;
      sequence.tokens = std::move(tokens);
      model.cache->Grow(sequence, sequence.size(), 1);
      Batch batch = {.output_rows = {sequence.size() - 1}};
      batch.Add(sequence, 0, sequence.size());
      model.cache->Release(sequence);
      change(batch);
      std::vector<float> state;
      state.resize(runner.ReadPooled(runner.Forward(batch), state).width);
      EXPECT_EQ(model.backend->EndStep(), OkStatus());
      return state;
    };
    const int width = runner.config().width;
    std::vector<float> rows(2 * Rows::Stride(width));
    const DeviceRows embedded(*model.backend, std::vector<float>(size_t{2} * width), width);
    model.backend->Embed(runner.weights().matrices.at("token_embd.weight"), {{7, 8}}, false,
                         *embedded);
    model.backend->Download((*embedded).data, std::as_writable_bytes(std::span(rows)));

    const std::vector<float> expected = last_state({5, 7, 8, 9}, [](Batch&) {});
    EXPECT_EQ(last_state({5, 0, 0, 9}, [&](Batch& batch) { batch.given = {{1, rows}}; }), expected);
    EXPECT_NE(last_state({5, 7, 8, 9}, [](Batch& batch) { batch.positions = {0, 1, 1, 2}; }),
              expected);
  }
}

TEST(SameBitsOnCuda, RecurrentStatesAreSavedRestoredAndTakenBack) {
  const auto on_cuda = [](EngineOptions& options) {
    options.make_backend = [] { return kernels::cuda::MakeBackend({.graphs = true}); };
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
}  // namespace ropewalk::engine
