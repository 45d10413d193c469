#include "server/api/dispatcher.h"

#include <gtest/gtest.h>

#include <future>
#include <latch>
#include <random>
#include <thread>

#include "tests/server/scripted_model.h"

namespace ropewalk::server::api {
namespace {

using Stream = std::shared_ptr<EventStream>;

StatusOr<GenerationEvent> NextEvent(const Stream& stream) {
  const auto promise = std::make_shared<std::promise<StatusOr<GenerationEvent>>>();
  auto future = promise->get_future();
  stream->Next([promise](const StatusOr<GenerationEvent>& event) { promise->set_value(event); });
  return future.get();
}

// Choice 0, added up.
StatusOr<ChoicePiece> ReadToEnd(const Stream& stream) {
  ChoicePiece whole;
  while (true) {
    RW_ASSIGN_OR_RETURN(const GenerationEvent event, NextEvent(stream));
    for (const ChoicePiece& piece : event.choices) {
      whole.text += piece.text;
      whole.token_ids.insert(whole.token_ids.end(), piece.token_ids.begin(), piece.token_ids.end());
      whole.finish_reason = piece.finish_reason;
    }
    if (event.usage) return whole;
  }
}

class DispatcherTest : public testing::Test {
 protected:
  DispatcherTest() {
    const auto load =
        [this](const registry::ModelOptions& options) -> StatusOr<registry::ModelHandle> {
      auto engine = std::make_unique<ScriptedEngine>();
      engine_ = engine.get();
      return registry::AssembleModel(options.name, ByteTokenizer(), std::move(engine));
    };
    EXPECT_EQ(models_.Start({{.name = "scripted"}}, 0, load), OkStatus());
  }

  Stream Generate(GenerationRequest request = {}) {
    request.prompt = "hi";
    return dispatcher_.Generate(1, [request] { return request; });
  }

  metrics::Metrics metrics_;
  registry::ModelRegistry models_;
  ScriptedEngine* engine_;
  Dispatcher dispatcher_{models_, metrics_};
};

TEST_F(DispatcherTest, AStopStringCutsAtTheSameTokenHoweverTheOutputArrives) {
  const std::string_view script = "caf\xC3\xA9 au lait, \xC3\xA9t\xC3\xA9 and more";
  const std::string stop = "\xC3\xA9t\xC3\xA9";
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const Stream stream = Generate({.stop = {stop}});
    ScriptedRequest& request = engine_->Take();
    const std::jthread engine([&request, script, size = 1 + random() % script.size()] {
      for (size_t at = 0; at < script.size(); at += size) request.Say(script.substr(at, size));
    });
    const ChoicePiece whole = ReadToEnd(stream).value();
    EXPECT_EQ(whole.text, script.substr(0, script.find(stop)));
    EXPECT_EQ(whole.token_ids.size(), script.find(stop) + stop.size());
    EXPECT_EQ(whole.finish_reason, engine::FinishReason::kStop);
    EXPECT_TRUE(request.cancelled);
  }
}

TEST_F(DispatcherTest, AnErrorAfterTheStopStringIsNotTheClients) {
  const Stream stream = Generate({.stop = {"b"}});
  engine_->Take().Say("abc", Internal("the logits are not finite"));
  EXPECT_EQ(ReadToEnd(stream).value().text, "a");
}

TEST_F(DispatcherTest, OneFailedChoiceEndsTheOthers) {
  const Stream stream = Generate({.n = 2});
  const ScriptedRequest& first = engine_->Take();
  engine_->Take().Say("", Internal("the logits are not finite"));
  EXPECT_TRUE(absl::IsInternal(ReadToEnd(stream).status()));
  EXPECT_TRUE(first.cancelled);
}

TEST_F(DispatcherTest, TheEngineIsReadOnlyWhenTheClientAsks) {
  const Stream stream = Generate();
  ScriptedRequest& request = engine_->Take();
  request.Say("a");
  EXPECT_EQ(NextEvent(stream).value().choices.at(0).text, "a");
  request.Say("bc");

  const Stream other = Generate();
  engine_->Take().Say("x", engine::FinishReason::kLength);
  EXPECT_EQ(ReadToEnd(other).value().text, "x");
  EXPECT_EQ(request.Read().tokens.size(), 2);
}

TEST_F(DispatcherTest, PromptScoresComeFirstAndInBoundedEvents) {
  const Stream stream = Generate({.n = 2, .prompt_logprobs = true});
  ScriptedRequest& first = engine_->Take();
  ScriptedRequest& second = engine_->Take();
  EXPECT_EQ(first.request.prompt_logprobs_from, 1);
  EXPECT_FALSE(second.request.prompt_logprobs_from);
  second.Say("b", engine::FinishReason::kLength);
  first.ScorePrompt(2050);
  for (const size_t expected : {1024, 1024, 2}) {
    const GenerationEvent event = NextEvent(stream).value();
    EXPECT_EQ(event.prompt_logprobs.size(), expected);
    EXPECT_TRUE(event.choices.empty());
    // News that arrives while earlier events wait must not be lost.
    if (event.header) first.Say("a", engine::FinishReason::kLength);
  }
  const GenerationEvent last = NextEvent(stream).value();
  EXPECT_EQ(last.choices.size(), 2);
  EXPECT_EQ(last.usage.value().completion_tokens, 2);
}

TEST_F(DispatcherTest, CancellingRacesWithOutput) {
  for (int round = 0; round < 500; ++round) {
    const Stream stream = Generate();
    ScriptedRequest& request = engine_->Take();
    const std::jthread engine([&] {
      while (!request.cancelled) {
        request.Say("a");
        std::this_thread::yield();
      }
    });
    const std::jthread client([&] { stream->Cancel(Cancelled("left")); });
    EXPECT_EQ(ReadToEnd(stream).status(), Cancelled("left"));
  }
}

TEST_F(DispatcherTest, LargeRequestsWaitApart) {
  constexpr size_t kLarge = Dispatcher::kLargeRequestBytes + 1;
  const auto release = std::make_shared<std::latch>(1);
  dispatcher_.Run({}, kLarge, [release] { release->wait(); });
  const Stream waiting = dispatcher_.Generate(kLarge, [] { return Internal("never parsed"); });

  const Stream small = Generate();
  engine_->Take().Say("x", engine::FinishReason::kLength);
  EXPECT_EQ(ReadToEnd(small).value().text, "x");

  waiting->Cancel(Cancelled("left"));
  EXPECT_EQ(ReadToEnd(waiting).status(), Cancelled("left"));
  release->count_down();
}

TEST_F(DispatcherTest, DrainCancelsWhatIsLeft) {
  Stream stream = Generate();
  const ScriptedRequest& request = engine_->Take();
  EXPECT_EQ(dispatcher_.Drain(std::chrono::milliseconds(0)), 1);
  EXPECT_TRUE(absl::IsUnavailable(ReadToEnd(stream).status()));

  const std::jthread closer([&] { stream.reset(); });
  EXPECT_EQ(dispatcher_.Drain(std::chrono::hours(1)), 0);
  EXPECT_TRUE(request.cancelled);
}

}  // namespace
}  // namespace ropewalk::server::api
