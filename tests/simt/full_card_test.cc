// Models, tensors and graphs together on a simulated card that has no room left.
#include <gmock/gmock.h>

#include "kernels/cuda/cuda_backend.h"
#include "tests/simt/simulator.h"
#include "tests/support/engine_harness.h"

namespace ropewalk {
namespace {

class FullCard : public testing::Test {
 protected:
  FullCard() { simt::Reset(1, 160 << 20); }
  ~FullCard() override {
    simt::Reset();
    simt::SetGraphs(simt::GraphFailure::kNone);
  }

  static StatusOr<std::unique_ptr<engine::Engine>> Load(const formats::Checkpoint& model,
                                                        engine::EngineOptions options) {
    options.make_backend = [] { return kernels::cuda::MakeBackend({}); };
    return engine::Engine::Load(model, options);
  }

  // Until not even a kibibyte can be had.
  std::vector<Buffer> FillWithTensors() {
    std::vector<Buffer> tensors;
    for (int64_t bytes = 64 << 20; bytes >= 1024;) {
      StatusOr<Buffer> tensor = gpu_->AllocateBrief(bytes);
      if (tensor.ok()) {
        tensors.push_back(*std::move(tensor));
      } else {
        EXPECT_TRUE(absl::IsResourceExhausted(tensor.status())) << tensor.status();
        bytes /= 2;
      }
    }
    return tensors;
  }

  std::unique_ptr<kernels::Device> gpu_ = kernels::cuda::Open({}).value();
};

TEST_F(FullCard, TwoHundredBatchSizesInARowAreServed) {
  constexpr int kSizes = 200;
  const MemoryCheckpoint model = RandomModel({.types = {DType::kF32},
                                              .layers = 1,
                                              .width = 32,
                                              .hidden = 32,
                                              .heads = 1,
                                              .kv_heads = 1,
                                              .vocab_size = 16,
                                              .context = 1 << 20});
  // One context is too much for the card, so the pool takes all that it may.
  const auto engine = Load(model, {.kv_type = DType::kF32,
                                   .max_sequences = kSizes + 1,
                                   .stream_step_ms = 0,
                                   .prompt_lookup = false})
                          .value();
  ASSERT_LT(engine->info().max_context, 1 << 20);
  const std::vector<Buffer> tensors = FillWithTensors();

  const engine::EngineRequest request = {.prompt = {1}, .max_tokens = 2, .logprobs = true};
  const Answer expected = Generate(*engine, request);
  ASSERT_EQ(expected.tokens.size(), 2);
  for (int size = 1; size <= kSizes; ++size) {
    for (const Answer& answer : GenerateTogether(*engine, std::vector(size, request))) {
      ASSERT_EQ(answer.end.status(), OkStatus());
      ASSERT_EQ(answer.AllBits(), expected.AllBits()) << size;
    }
  }
  EXPECT_GE(engine->stats().graphs.replayed, 2 * kSizes);
  EXPECT_EQ(engine->stats().graphs.failed, 0);
}

TEST_F(FullCard, GraphsThatCostFarMoreThanExpectedLoseNoRequest) {
  const MemoryCheckpoint model = RandomModel();
  const auto engine = Load(model, {.max_sequences = 8, .prefix_cache = false}).value();
  const std::vector<Buffer> tensors = FillWithTensors();
  const engine::EngineRequest request = {.prompt = {1, 2}, .max_tokens = 12, .logprobs = true};
  const Answer expected = Generate(*engine, request);
  for (const size_t bytes_per_node : {3 << 20, 8 << 20}) {
    simt::SetGraphs(simt::GraphFailure::kNone, bytes_per_node);
    for (const size_t count : {2, 3}) {
      const std::vector requests(count + (bytes_per_node >> 21), request);
      for (const Answer& answer : GenerateTogether(*engine, requests)) {
        EXPECT_EQ(answer.AllBits(), expected.AllBits());
      }
    }
  }
  EXPECT_GT(engine->stats().graphs.failed, 0);
}

TEST_F(FullCard, InputsThatOutgrowTheStagingBufferStillReachTheKernels) {
  const std::unique_ptr<kernels::Backend> backend = kernels::cuda::MakeBackend({}).value();
  ASSERT_EQ(backend->ReserveScratch({1, 32, 3, 1}), OkStatus());
  const DeviceRows logits(*backend, std::vector{3.0F, 1.0F, 2.0F}, 3);
  const std::vector<Buffer> tensors = FillWithTensors();
  for (const size_t mask_words : {2 << 20, 1, 2 << 20}) {
    const std::vector<uint32_t> allowed(mask_words, 0b110);
    const SampleTask task = {.allowed = allowed};
    SampleResult result;
    backend->Sample(*logits, {&task, 1}, {&result, 1});
    ASSERT_EQ(backend->EndStep(), OkStatus());
    EXPECT_EQ(result.token, 2);
  }
}

TEST_F(FullCard, AContextIsCutForTheCardButNeverForOtherModelsOrTensors) {
  const MemoryCheckpoint model = RandomModel({.context = 1 << 20});
  const int alone = Load(model, {}).value()->info().max_context;
  EXPECT_LT(alone, 1 << 20);
  const auto refusal = [&] { return std::string(Message(Load(model, {}).status())); };
  {
    const auto other = Load(model, {.max_context = 64, .max_sequences = 1}).value();
    EXPECT_THAT(refusal(), testing::HasSubstr("that other models and tensors leave"));
    EXPECT_EQ(Load(model, {.max_context = 640}).value()->info().max_context, 640);
  }
  {
    const Buffer tensor = gpu_->AllocateBrief(4 << 20).value();
    EXPECT_THAT(refusal(), testing::HasSubstr("that other models and tensors leave"));
  }
  EXPECT_EQ(Load(model, {}).value()->info().max_context, alone);
}

}  // namespace
}  // namespace ropewalk
