#include "runtime/engine/loader.h"

#include <gmock/gmock.h>

namespace ropewalk::engine {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr int64_t kMiB = 1 << 20;

// In f32, a page of 32 tokens takes 1 MiB.
models::ModelConfig ConfigWithWindow(int window) {
  models::ModelConfig config = {.context = 32768};
  for (int layer = 0; layer < 8; ++layer) config.needs.AddCache({8, 64, window});
  return config;
}
const models::ModelConfig kConfig = ConfigWithWindow(0);

StatusOr<MemoryPlan> Plan(int64_t spare_mib, EngineOptions options = {},
                          const models::ModelConfig& config = kConfig) {
  options.kv_type = DType::kF32;
  return PlanMemory(config, options,
                    {(700 + 50 + 128 + spare_mib) * kMiB, 700 * kMiB, 50 * kMiB, 128 * kMiB});
}

std::string Error(const StatusOr<MemoryPlan>& plan) { return std::string(Message(plan.status())); }

TEST(MemoryPlan, TakesHalfOfWhatIsLeftButNoMoreThanCanBeUsed) {
  EXPECT_EQ(Plan(8000)->kv_pages, 4000);
  EXPECT_EQ(Plan(8000, {.max_context = 64, .max_sequences = 10})->kv_pages, 20);
}

TEST(MemoryPlan, TakesMoreForOneFullContextAndThenCutsTheContext) {
  EXPECT_EQ(Plan(1500)->kv_pages, 1024);
  EXPECT_EQ(Plan(1500)->max_context, 32768);
  EXPECT_EQ(Plan(100)->max_context, 3200);
}

TEST(MemoryPlan, RefusesWhatDoesNotFitWithTheFigures) {
  EXPECT_THAT(Error(Plan(-300)),
              AllOf(HasSubstr("578.0 MiB"), HasSubstr("weights take 700.0 MiB")));
  EXPECT_THAT(Error(Plan(100, {.kv_cache_bytes = 101 * kMiB})), HasSubstr("KV cache 101.0 MiB"));
  EXPECT_THAT(Error(Plan(100, {.kv_cache_bytes = 1000})), HasSubstr("--kv-cache-size is 1000"));
  EXPECT_THAT(Error(Plan(100, {.max_context = 40000})), HasSubstr("trained for 32768"));
}

TEST(MemoryPlan, ASlidingWindowNeedsPagesOnlyForItself) {
  const models::ModelConfig windowed = ConfigWithWindow(1024);
  EXPECT_EQ(Plan(34, {}, windowed)->max_context, 32768);
  EXPECT_EQ(Plan(33, {}, windowed)->max_context, 33 * 32);
}

TEST(MemoryPlan, StaysWithinABudgetAndCutsNoContextForIt) {
  EXPECT_EQ(Plan(8000, {.memory_budget_bytes = 4750 * kMiB})->total_bytes, 2750 * kMiB);
  EXPECT_EQ(Plan(8000, {.memory_budget_bytes = 1774 * kMiB})->total_bytes, 1774 * kMiB);
  EXPECT_THAT(Error(Plan(8000, {.memory_budget_bytes = 1773 * kMiB})),
              AllOf(HasSubstr("1773.0 MiB of the memory budget"), HasSubstr("--max-context")));
}

TEST(MemoryPlan, TheHostsBudgetBindsOnlyTheCpu) {
  MemoryNeeds needs = {8000 * kMiB, 700 * kMiB, 50 * kMiB};
  EXPECT_FALSE(PlanMemory(kConfig, {.host_budget_bytes = 600 * kMiB}, needs).ok());
  needs.dedicated = true;
  EXPECT_EQ(PlanMemory(kConfig, {.host_budget_bytes = 600 * kMiB}, needs)->max_context, 32768);
  EXPECT_FALSE(PlanMemory(kConfig, {.memory_budget_bytes = 600 * kMiB}, needs).ok());
}

}  // namespace
}  // namespace ropewalk::engine
