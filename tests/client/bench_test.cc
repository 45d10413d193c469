#include <gmock/gmock.h>

#include <barrier>
#include <cmath>
#include <set>

#include "client/cpp/bench/load.h"
#include "client/cpp/bench/openai_target.h"
#include "client/cpp/bench/report.h"

namespace ropewalk::bench {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Load SmallLoad() { return {.prompt_tokens = 16, .output_tokens = 20, .prompt_ids = {4, 5, 6, 9}}; }

using Answer = std::function<StatusOr<Usage>(const Request&)>;

TargetFactory Answering(const Answer& answer) {
  struct Fake : Target {
    explicit Fake(Answer function) : answer(std::move(function)) {}
    StatusOr<Usage> Send(const Request& request, const std::function<void()>&) override {
      return answer(request);
    }
    Answer answer;
  };
  return [answer] { return std::make_unique<Fake>(answer); };
}

TEST(BenchLoad, EachSeedAndIndexHasItsOwnRepeatablePrompt) {
  Load load = SmallLoad();
  std::set<std::vector<int32_t>> prompts;
  std::set<int32_t> ids;
  for (const int64_t seed : {int64_t{0}, int64_t{1}, int64_t{1} << 32}) {
    load.seed = seed;
    for (int index = -5; index < 15; ++index) {
      const Request request = MakeRequest(load, index);
      EXPECT_EQ(request.prompt, MakeRequest(load, index).prompt);
      prompts.insert(request.prompt);
      ids.insert(request.prompt.begin(), request.prompt.end());
    }
  }
  EXPECT_EQ(prompts.size(), 60);
  EXPECT_THAT(ids, ElementsAre(4, 5, 6, 9));
}

TEST(BenchLoad, ParsesIdLists) {
  EXPECT_THAT(ParseIdList("3,10-12,2147483647").value(), ElementsAre(3, 10, 11, 12, INT32_MAX));
  for (const char* bad : {"x", "-1", "5-3", "1-", "1-2-3", "0-2147483647", "99999999999"}) {
    EXPECT_FALSE(ParseIdList(bad).ok()) << bad;
  }
}

TEST(BenchLoad, RefusesWhatItCannotRun) {
  const auto refusal = [](auto change) {
    Load load = SmallLoad();
    change(load);
    return std::string(Message(Check(load)));
  };
  EXPECT_THAT(refusal([](Load& load) { load.clients = 0; }), HasSubstr("--clients is 0"));
  EXPECT_THAT(refusal([](Load& load) { load.clients = 5; }), HasSubstr("--requests is 4"));
  EXPECT_THAT(refusal([](Load& load) { load.temperature = NAN; }), HasSubstr("--temperature"));
  EXPECT_THAT(refusal([](Load& load) { load.prompt_ids.clear(); }), HasSubstr("--prompt-ids"));
}

TEST(BenchLoad, AllClientsAreInFlightTogether) {
  Load load = SmallLoad();
  load.clients = 3;
  load.requests = 6;
  load.warmup_requests = 0;
  std::barrier together(load.clients);
  const auto answer = [&](const Request& request) {
    together.arrive_and_wait();
    return Usage{16, request.output_tokens};
  };
  EXPECT_EQ(Summarize(RunLoad(load, Answering(answer)).value()).total.output_tokens, 120);
}

TEST(BenchLoad, AShortAnswerIsAFailure) {
  Load load = SmallLoad();
  const TargetFactory short_answers = Answering([](const Request&) { return Usage{16, 3}; });
  EXPECT_THAT(RunLoad(load, short_answers).status().ToString(), HasSubstr("warm-up"));
  load.warmup_requests = 0;
  EXPECT_EQ(Summarize(RunLoad(load, short_answers).value()).failed, 4);
}

TEST(BenchReport, PercentilesMatchNumpy) {
  // numpy.percentile([1, 2, 4, 8, 16, 32], [50, 90, 99])
  const Distribution d = Describe({32, 1, 8, 2, 16, 4}).value();
  EXPECT_DOUBLE_EQ(d.p50, 6);
  EXPECT_DOUBLE_EQ(d.p90, 24);
  EXPECT_DOUBLE_EQ(d.p99, 31.2);
  EXPECT_DOUBLE_EQ(d.mean, 10.5);
  EXPECT_FALSE(Describe({}).has_value());
}

TEST(BenchReport, RatesComeFromUsageAndLeaveFailuresOut) {
  const Sample good = {OkStatus(), {100, 9, 0}, {0.5, 1.0, 2.5}, 3.0};
  const Report report = Summarize({{good, Sample{Internal("broke")}}, 4.5});
  EXPECT_EQ(report.prefill_rate->max, 200);
  EXPECT_EQ(report.decode_rate->max, 4);
  EXPECT_EQ(report.time_to_first_token->min, 500);
  EXPECT_EQ(report.time_between_tokens->max, 1500);
  EXPECT_EQ(report.latency->min, 3000);
  EXPECT_THAT(FormatJson("s", {}, report), HasSubstr(R"("output_tokens_per_second":2.0,)"));
  EXPECT_THAT(FormatTable("s", {}, report), HasSubstr("1 failed: broke"));
}

TEST(CompletionReader, ReadsEventsCutAtAnyByte) {
  constexpr std::string_view kStream =
      ": ping\r\n\r\n"
      "data: {\"choices\":[{\"text\":\"é\",\"finish_reason\":null}],\"usage\":null}\r\n\r\n"
      "data:{\"choices\":[{\"text\":\"\"}]}\n\n"
      "data: {\"choices\":[{\"text\":\"\",\"finish_reason\":\"length\"}]}\n\n"
      "data: {\"choices\":[],\ndata: \"usage\":{\"prompt_tokens\":5,\"completion_tokens\":2,"
      "\"prompt_tokens_details\":{\"cached_tokens\":1}}}\n\n"
      "data: [DONE]";
  for (size_t cut = 0; cut <= kStream.size(); ++cut) {
    int outputs = 0;
    CompletionReader reader([&] { ++outputs; });
    ASSERT_EQ(reader.Feed(kStream.substr(0, cut)), OkStatus());
    ASSERT_EQ(reader.Feed(kStream.substr(cut)), OkStatus());
    EXPECT_THAT(reader.Finish().value(), ::testing::FieldsAre(5, 2, 1));
    EXPECT_EQ(outputs, 2);
  }
}

TEST(CompletionReader, NamesWhatIsWrongWithAStream) {
  const auto problem = [](const std::string& stream) {
    CompletionReader reader([] {});
    const Status fed = reader.Feed(stream);
    return (fed.ok() ? reader.Finish().status() : fed).ToString();
  };
  EXPECT_THAT(problem("data: {\"choices\":[7],\"usage\":3}\n\n"), HasSubstr("without usage"));
  EXPECT_THAT(problem("data: {\"error\":\"overloaded\"}\n\n"), HasSubstr("overloaded"));
  EXPECT_THAT(problem("data: " + std::string(100'000, '[')), HasSubstr("not a JSON object"));
  EXPECT_THAT(problem(std::string(2 << 20, 'x')), HasSubstr("over 1048576 bytes"));
}

}  // namespace
}  // namespace ropewalk::bench
