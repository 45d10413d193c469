// What only the simulated device can show: the calls that a step makes, and faults on demand.
#include <gmock/gmock.h>

#include <future>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/queue.h"
#include "tests/simt/simulator.h"
#include "tests/support/engine_harness.h"

namespace ropewalk {
namespace {

using testing::HasSubstr;

class SimulatedStep : public testing::Test {
 protected:
  ~SimulatedStep() override { simt::Reset(); }

  StatusOr<std::unique_ptr<engine::Engine>> Load(engine::EngineOptions options = {},
                                                 bool graphs = true) {
    options.make_backend = [graphs] { return kernels::cuda::MakeBackend({.graphs = graphs}); };
    return engine::Engine::Load(model_, options, &counter_);
  }

  const MemoryCheckpoint model_ = RandomModel();
  StepCounter counter_;
  // It crosses a page, and a segment of attention.
  const engine::EngineRequest request_ = {
      .prompt = std::vector(110, 7), .max_tokens = 30, .logprobs = true};
};

TEST_F(SimulatedStep, HasOnePinnedUploadOneDownloadAndNoAllocation) {
  const std::unique_ptr<engine::Engine> engine = Load().value();
  simt::Reset();
  ASSERT_EQ(Generate(*engine, request_).tokens.size(), 30);
  const simt::Counters counters = simt::ReadCounters();
  EXPECT_EQ(counter_.steps, 30);
  EXPECT_EQ(counters.pinned_uploads, 30);
  EXPECT_EQ(counters.downloads, 30);
  EXPECT_EQ(counters.pageable_copies, 0);
  EXPECT_EQ(counters.allocations, 0);
}

TEST_F(SimulatedStep, TheNextDecodeStepIsOnTheDeviceBeforeTheHostSeesAToken) {
  // With the default speculation, which finds nothing to guess.
  const Answer expected = Generate(*Load({.overlap_steps = false}).value(), request_);
  const std::unique_ptr<engine::Engine> engine = Load().value();
  simt::Reset();
  std::vector<int> submitted;
  counter_.after_step = [&] { submitted.push_back(simt::ReadCounters().pinned_uploads); };
  EXPECT_EQ(Generate(*engine, request_).AllBits(), expected.AllBits());
  ASSERT_EQ(submitted.size(), 30);
  for (int step = 0; step < 30; ++step) EXPECT_EQ(submitted[step], std::min(step + 2, 30));
}

TEST_F(SimulatedStep, AStopTokenEndsTheAnswerThoughTheNextStepIsInFlight) {
  const std::unique_ptr<engine::Engine> engine = Load().value();
  Answer expected = Generate(*engine, request_);
  engine::EngineRequest stopping = request_;
  stopping.stop_tokens = {expected.tokens[5].id};
  expected.tokens.erase(
      std::ranges::find(expected.tokens, stopping.stop_tokens[0], &engine::ScoredToken::id) + 1,
      expected.tokens.end());
  EXPECT_EQ(Generate(*engine, stopping).AllBits(), expected.AllBits());
  EXPECT_EQ(engine->stats().kv_pages_used, 0);
}

TEST_F(SimulatedStep, DecodeReplaysGraphsWithTheBitsOfEagerLaunchesInAnyThreadOrder) {
  simt::Reset(1);
  const Answer eager = Generate(*Load({}, /*graphs=*/false).value(), request_);
  EXPECT_EQ(simt::ReadCounters().graph_launches, 0);
  simt::Reset(1000);
  EXPECT_EQ(Generate(*Load().value(), request_).AllBits(), eager.AllBits());
  EXPECT_GE(simt::ReadCounters().graph_launches, 27);
}

TEST_F(SimulatedStep, AGraphThatCannotBeRewrittenIsNotRunAsItWas) {
  const auto eager = Load({}, /*graphs=*/false).value();
  const auto engine = Load().value();
  simt::SetGraphs(simt::GraphFailure::kAtRewrite);
  for (const int length : {3, 4, 5, 6}) {
    const engine::EngineRequest request = {
        .prompt = std::vector(length, 7), .max_tokens = 1, .logprobs = true};
    EXPECT_EQ(Generate(*engine, request).AllBits(), Generate(*eager, request).AllBits());
  }
  EXPECT_GE(engine->stats().graphs.failed, 1);
}

TEST_F(SimulatedStep, AGraphThatCannotBeHadMeansSingleLaunches) {
  const Answer expected = Generate(*Load().value(), request_);
  using enum simt::GraphFailure;
  for (const simt::GraphFailure failure : {kAtNode, kAtBuild, kAtLaunch}) {
    const std::unique_ptr<engine::Engine> engine = Load().value();
    simt::SetGraphs(failure);
    EXPECT_EQ(Generate(*engine, request_).AllBits(), expected.AllBits());
    const GraphCounts counts = engine->stats().graphs;
    EXPECT_EQ(counts.replayed, 0);
    EXPECT_EQ(counts.single, 30);
    // Not at every step.
    EXPECT_THAT(counts.failed, testing::AllOf(testing::Ge(1), testing::Le(8)));
    simt::SetGraphs(kNone);
    for (int again = 0; again < 2; ++again) {
      engine::EngineRequest fresh = request_;
      fresh.cache_salt = std::to_string(again);
      EXPECT_EQ(Generate(*engine, fresh).AllBits(), expected.AllBits());
    }
    EXPECT_GT(engine->stats().graphs.replayed - counts.replayed, 25);
  }
}

TEST_F(SimulatedStep, AStickyErrorFailsOpenAndLaterRequestsAndIsReported) {
  std::promise<Status> reported;
  const auto engine =
      Load({.on_device_failure = [&](const Status& error) { reported.set_value(error); }}).value();
  simt::InjectFault(200);
  const Answer answer = Generate(*engine, request_);
  EXPECT_EQ(answer.end.status().code(), absl::StatusCode::kUnavailable);
  EXPECT_THAT(std::string(Message(answer.end.status())), HasSubstr("an injected fault"));
  EXPECT_EQ(reported.get_future().get(), answer.end.status());
  EXPECT_EQ(engine->Submit(request_, {}).status(), answer.end.status());
}

TEST_F(SimulatedStep, ThePoolIsSizedFromFreeMemoryAndTooLittleIsRefused) {
  simt::Reset(1, 200 << 20);
  const engine::EngineInfo info = Load({.max_sequences = 500}).value()->info();
  EXPECT_GT(info.kv_cache_bytes, 28 << 20);
  EXPECT_LT(info.device_memory_used_bytes, (200 - 128) << 20);
  simt::Reset(1, 134 << 20 | 1 << 19);
  EXPECT_THAT(std::string(Message(Load().status())), HasSubstr("does not fit"));
  EXPECT_THAT(
      std::string(Message(kernels::cuda::MakeBackend({}).value()->Allocate(1 << 30).status())),
      HasSubstr("1073741824 bytes were needed"));
}

TEST_F(SimulatedStep, InputsThatOutgrowTheStagingBufferAllArrive) {
  const std::shared_ptr<kernels::cuda::Queue> queue =
      kernels::cuda::Queue::Open(std::make_shared<kernels::cuda::Stream>(0), {}).value();
  for (const bool first_is_read : {false, true}) {
    const std::vector<int> large(3 << 20, 42);
    const int* staged[] = {queue->Stage<int>({{7}}), queue->Stage<int>(large) + large.size() - 1};
    int value = 0;
    queue->Fetch(staged[first_is_read ? 0 : 1], std::as_writable_bytes(std::span(&value, 1)));
    ASSERT_EQ(queue->Wait(queue->Submit()), OkStatus());
    EXPECT_EQ(value, first_is_read ? 7 : 42);
  }
}

}  // namespace
}  // namespace ropewalk
