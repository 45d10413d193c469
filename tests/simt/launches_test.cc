// How few launches a step takes, how many steps are graphs, and how products are tuned.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "kernels/cuda/common/launch.h"
#include "kernels/cuda/cuda_backend.h"
#include "runtime/engine/tuning.h"
#include "tests/simt/simulator.h"
#include "tests/support/engine_harness.h"

namespace ropewalk {
namespace {

using kernels::cuda::KernelLaunch;
using Launches = std::vector<KernelLaunch>;

std::unique_ptr<kernels::Backend> Watched(std::function<void(const Launches&)> watch) {
  return kernels::cuda::MakeBackend({.after_launches = std::move(watch)}).value();
}

// As in a Q4_K_M file, V and the way down may be of a finer type.
size_t DecodeLaunches(DType usual, DType finer, int layers, int streams) {
  MemoryCheckpoint model = RandomModel(
      {.types = {usual}, .layers = layers, .width = 256, .hidden = 256, .head_dim = 64});
  for (formats::TensorInfo tensor : std::vector(model.tensors().begin(), model.tensors().end())) {
    if (!tensor.name.ends_with("attn_v.weight") && !tensor.name.ends_with("down.weight")) continue;
    tensor.type = finer;
    model.Put(tensor, model.Values(tensor.name));
  }
  size_t launches = 0;
  const auto watch = [&](const Launches& step) { launches = step.size(); };
  const auto engine =
      engine::Engine::Load(model, {.make_backend = [&] { return Watched(watch); }}).value();
  const engine::EngineRequest request = {.prompt = {1}, .max_tokens = 2};
  GenerateTogether(*engine, std::vector(streams, request));
  return launches;
}

TEST(Launches, ADenseDecodeLayerTakesAtMostNine) {
  using enum DType;
  for (const auto& [usual, finer] : {std::pair(kQ4_K, kQ6_K), {kQ4_0, kQ4_0}, {kBF16, kBF16}}) {
    for (const int streams : {1, 9}) {
      EXPECT_THAT(
          DecodeLaunches(usual, finer, 2, streams) - DecodeLaunches(usual, finer, 1, streams),
          testing::AllOf(testing::Ge(5), testing::Le(9)))
          << Info(usual).name << ", " << streams;
    }
  }
}

// Prompts and answers of all lengths arrive between steps, and some answers repeat themselves.
TEST(Launches, NearlyEveryShortStepOfAMixedLoadIsAGraph) {
  constexpr int kRequests = 40;
  const MemoryCheckpoint model =
      RandomModel({.layers = 1, .width = 32, .hidden = 32, .heads = 2, .kv_heads = 1});
  StepCounter counter;
  const auto engine =
      engine::Engine::Load(model,
                           {.max_batch_tokens = 128,
                            .stream_step_ms = 0,
                            .make_backend = [] { return kernels::cuda::MakeBackend({}); },
                            .fixed_step_cost = 32},
                           &counter)
          .value();
  check::Random random(1);
  std::vector<Call> calls;
  counter.after_step = [&] {
    if (std::ssize(calls) == kRequests || check::Between(random, 0, 3) != 0) return;
    engine::EngineRequest request = {.prompt = RandomTokens(random, check::Between(random, 1, 200)),
                                     .max_tokens = check::Between(random, 2, 60)};
    request.sampling.seed = calls.size();
    if (calls.size() % 3 == 0) request.sampling.logit_bias = {{7, 30.0F}};
    calls.emplace_back(*engine, request);
  };
  // It lasts until well after the last arrival.
  Generate(*engine, {.prompt = {1}, .sampling = {.temperature = 4, .seed = 1}, .max_tokens = 300});
  ASSERT_EQ(calls.size(), kRequests);
  for (Call& call : calls) EXPECT_TRUE(call.Finish().end.ok());
  const GraphCounts counts = engine->stats().graphs;
  EXPECT_GT(counter.accepted, 100);
  EXPECT_GT(counter.shared_steps, 150);
  EXPECT_GE(counts.replayed, 0.95 * counter.steps);
  EXPECT_LT(counts.built, 0.1 * counter.steps);
}

// On this card one tiling takes half the time of the others.
class Tuning : public testing::Test {
 protected:
  static constexpr int kTokens = 16;
  static constexpr int kQuickest = 2;

  Tuning() {
    EXPECT_EQ(backend_->ReserveScratch({kTokens, 512, 1, 1}), OkStatus());
    quickest_ = GridWith(kQuickest);
    usual_ = GridWith(0);
    EXPECT_NE(quickest_, usual_);
  }

  kernels::cuda::Grid GridOfProduct() {
    backend_->MatMul(*x_, {{{&matrix_, nullptr, *out_}}});
    EXPECT_EQ(backend_->EndStep(), OkStatus());
    return last_;
  }
  kernels::cuda::Grid GridWith(int tiling) {
    backend_->UseTiling(kernels::ProductShape::Of(matrix_, kTokens), tiling);
    return GridOfProduct();
  }

  // As a new process would. Returns whether anything was timed.
  bool Tune(Clock::duration time_limit = std::chrono::seconds(1)) {
    GridWith(0);
    const Clock::time_point start = now_;
    const engine::TuningOptions options = {folder_.path, kTokens, 0, time_limit,
                                           [this] { return now_; }};
    EXPECT_EQ(engine::TuneProducts(*backend_, {&matrix_, 1}, options), OkStatus());
    return now_ > start;
  }

  TemporaryFolder folder_;
  Clock::time_point now_;
  kernels::cuda::Grid last_, quickest_, usual_;
  std::unique_ptr<kernels::Backend> backend_ = Watched([this](const Launches& launches) {
    last_ = launches.back().grid();
    now_ += std::chrono::milliseconds(last_ == quickest_ ? 1 : 2);
  });
  check::Random random_{1};
  Matrix matrix_ = StoredMatrix(random_, DType::kQ4_0, 32, 512).LoadOn(*backend_);
  DeviceRows x_{*backend_, check::Normal(random_, kTokens * 512), 512};
  DeviceRows out_{*backend_, kTokens, 32};
};

TEST_F(Tuning, TheQuickestTilingIsUsedAndRemembered) {
  const std::vector<float> expected = out_.Read();
  for (const bool is_first : {true, false}) {
    EXPECT_EQ(Tune(), is_first);
    EXPECT_EQ(GridOfProduct(), quickest_);
    EXPECT_EQ(Bits(out_.Read()), Bits(expected));
  }
}

TEST_F(Tuning, ADamagedFileIsMadeAgain) {
  ASSERT_TRUE(Tune());
  const std::filesystem::path file = *std::filesystem::directory_iterator(folder_.path);
  for (const char* text : {"", "{\"Q4", "[2]", R"({"Q4_0 32x512 by 16": 5})"}) {
    std::ofstream(file) << text;
    EXPECT_TRUE(Tune()) << text;
    EXPECT_EQ(GridOfProduct(), quickest_);
    EXPECT_FALSE(Tune());
  }
}

TEST_F(Tuning, WhatThereIsNoTimeForKeepsItsDefault) {
  EXPECT_FALSE(Tune(std::chrono::seconds(-1)));
  EXPECT_EQ(GridOfProduct(), usual_);
}

}  // namespace
}  // namespace ropewalk
