#include "server/registry/model_registry.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <map>
#include <random>
#include <semaphore>

#include "base/retry_hint.h"
#include "tests/server/scripted_model.h"

namespace ropewalk::server::registry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Result = StatusOr<ModelHandle>;

constexpr int64_t kModelBytes = 100;

void WaitFor(const std::function<bool()>& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

ModelOptions OnDemand(const char* name) {
  return {.source = name, .name = name, .on_demand = true};
}

// A model's fingerprint is its source. "broken" does not load, and "slow" waits to be let through.
class ModelRegistryTest : public testing::Test {
 protected:
  Status Start(const std::vector<ModelOptions>& models, int room = 10) {
    return registry_.Start(models, room * kModelBytes,
                           [this](const auto& options) { return Load(options); });
  }

  Result Load(const ModelOptions& options) {
    if (options.source == "broken") return DataLoss("/secret/path is cut short");
    while (options.source == "slow" && !release_.try_acquire_for(std::chrono::milliseconds(1))) {
      if (options.engine.abandon_load()) return Cancelled("abandoned");
    }
    if (options.engine.memory_budget_bytes < kModelBytes)
      return ResourceExhausted("it does not fit");
    const engine::EngineInfo info = {.fingerprint = options.source, .memory_bytes = kModelBytes};
    return AssembleModel(options.name, ByteTokenizer(), std::make_unique<ScriptedEngine>(info));
  }

  std::future<Result> Acquire(std::string_view name) {
    const auto promise = std::make_shared<std::promise<Result>>();
    const auto receiver = [promise](Result model) { promise->set_value(std::move(model)); };
    if (auto found = registry_.Acquire(name, receiver)) receiver(*std::move(found));
    return promise->get_future();
  }

  std::future<Status> Swap(const char* name, const char* source) {
    const auto promise = std::make_shared<std::promise<Status>>();
    registry_.Load({.source = source, .name = name},
                   [promise](const Result& model) { promise->set_value(model.status()); });
    return promise->get_future();
  }

  std::string Serving(std::string_view name) {
    return Acquire(name).get().value()->info().fingerprint;
  }

  std::vector<std::string> Loaded() const {
    std::vector<std::string> names;
    for (const ModelHandle& model : registry_.List()) names.push_back(model->name);
    return names;
  }

  std::counting_semaphore<> release_{0};
  ModelRegistry registry_;
};

TEST_F(ModelRegistryTest, TheOldModelServesDuringASwapAndStaysForItsOpenCalls) {
  ASSERT_TRUE(Start({{.source = "old", .name = "m"}}).ok());
  std::future<Status> swapped = Swap("m", "slow");
  ModelHandle open = registry_.Find("m").value();
  EXPECT_EQ(open->info().fingerprint, "old");

  release_.release();
  ASSERT_TRUE(swapped.get().ok());
  EXPECT_EQ(Serving(""), "slow");
  EXPECT_EQ(registry_.InMemory().size(), 2);
  open.reset();
  WaitFor([&] { return registry_.totals().unloads == 1; });
  EXPECT_EQ(registry_.InMemory().size(), 1);
}

TEST_F(ModelRegistryTest, AFailedLoadChangesNothing) {
  ASSERT_TRUE(Start({{.source = "old", .name = "m"}}, 1).ok());
  EXPECT_TRUE(absl::IsDataLoss(Swap("m", "broken").get()));
  EXPECT_TRUE(absl::IsResourceExhausted(Swap("m", "new").get()));
  EXPECT_TRUE(absl::IsResourceExhausted(Swap("other", "new").get()));
  EXPECT_EQ(Serving("m"), "old");
  EXPECT_EQ(registry_.OptionsOf("m").value().source, "old");
  EXPECT_EQ(registry_.Catalog().size(), 1);
}

TEST_F(ModelRegistryTest, AnUnloadMakesRoomForTheNextLoad) {
  ASSERT_TRUE(Start({{.source = "a", .name = "a"}}, 1).ok());
  ASSERT_TRUE(registry_.Unload("a").ok());
  EXPECT_THAT(Message(registry_.Find("a").status()), HasSubstr("has been unloaded"));
  ASSERT_TRUE(Swap("b", "b").get().ok());
  EXPECT_EQ(Serving(""), "b");
}

TEST_F(ModelRegistryTest, RequestsShareOneLoad) {
  ASSERT_TRUE(Start({OnDemand("slow")}).ok());
  EXPECT_TRUE(registry_.Readiness().ok());
  EXPECT_TRUE(RetryHint(registry_.Find("slow").status()));
  std::future<Result> first = Acquire("slow");
  std::future<Result> second = Acquire("");
  EXPECT_TRUE(registry_.Catalog().at(0).loading);
  release_.release();
  EXPECT_EQ(first.get().value().get(), second.get().value().get());
  EXPECT_EQ(registry_.totals().loads, 1);
}

TEST_F(ModelRegistryTest, TheModelIdleLongestMakesRoomButNeverOneInUse) {
  ASSERT_TRUE(Start({{.source = "fixed"}, OnDemand("a"), OnDemand("b"), OnDemand("c")}, 3).ok());
  for (const char* name : {"a", "b", "a", "c"}) {
    EXPECT_EQ(Serving(name), name);
    // Waits out the loading thread, which holds the model for a moment after handing it over.
    EXPECT_FALSE(Swap("x", "broken").get().ok());
  }
  EXPECT_THAT(Loaded(), ElementsAre("fixed", "a", "c"));

  const Result a = registry_.Find("a");
  const Result c = registry_.Find("c");
  const Status refused = Acquire("b").get().status();
  EXPECT_TRUE(absl::IsResourceExhausted(refused) && RetryHint(refused)) << refused;
}

TEST_F(ModelRegistryTest, ARequestIsNotToldWhereALoadFailed) {
  ASSERT_TRUE(Start({OnDemand("broken")}).ok());
  const Status status = Acquire("broken").get().status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(Message(status), testing::Not(HasSubstr("secret")));
}

TEST_F(ModelRegistryTest, StoppingEndsThoseWhoWait) {
  ASSERT_TRUE(Start({OnDemand("slow"), OnDemand("next")}).ok());
  std::future<Result> loading = Acquire("slow");
  std::future<Result> queued = Acquire("next");
  registry_.StopLoading();
  EXPECT_TRUE(absl::IsUnavailable(loading.get().status()));
  EXPECT_TRUE(absl::IsUnavailable(queued.get().status()));
}

TEST_F(ModelRegistryTest, TwoModelsCannotShareAName) {
  EXPECT_THAT(Message(Start({{.source = "/a/m.gguf"}, {.source = "/b/m.gguf"}})),
              HasSubstr("two models are named \"m\""));
}

TEST_F(ModelRegistryTest, RacingCallersGetTheirModelWithinTheBudget) {
  ASSERT_TRUE(Start({OnDemand("a"), OnDemand("b"), OnDemand("c")}, 2).ok());
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int seed = 0; seed < 4; ++seed) {
    callers.emplace_back([this, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 100; ++round) {
        const std::string name(1, "abc"[random() % 3]);
        if (random() % 4 == 0) {
          EXPECT_TRUE(registry_.Unload(name).ok());
        }
        const Result model = Acquire(name).get();
        EXPECT_TRUE(model.ok() ? (*model)->name == name : RetryHint(model.status()).has_value());
        EXPECT_LE(registry_.InMemory().size(), 2);
      }
    });
  }
}

}  // namespace
}  // namespace ropewalk::server::registry
