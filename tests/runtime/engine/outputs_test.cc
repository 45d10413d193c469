// Speculation, token constraints and embeddings, through the engine.
#include <cmath>
#include <future>
#include <numeric>

#include "runtime/engine/draft_budget.h"
#include "runtime/engine/prompt_lookup.h"
#include "tests/runtime/engine/engine_fixture.h"

namespace ropewalk::engine {
namespace {

using testing::HasSubstr;

TEST(PromptLookup, ContinuesTheLongerMatchAndLearnsHowOftenItIsRight) {
  std::vector<TokenId> tokens = {1, 2, 3, 4, 5, 6, 9, 3, 4, 7, 8, 1, 2, 3, 4};
  PromptLookup lookup(tokens);
  EXPECT_EQ(lookup.GuessAt(tokens, 0).token, 5);
  EXPECT_EQ(lookup.GuessAt(tokens, 1).token, 6);
  const double before = lookup.GuessAt(tokens, 0).chance;
  tokens.insert(tokens.end(), {50, 51});
  lookup.Follow(tokens);
  EXPECT_EQ(lookup.GuessAt(tokens, 0).chance, 0);
  tokens.insert(tokens.end(), {9, 3, 4, 7});
  lookup.Follow(tokens);
  EXPECT_EQ(lookup.GuessAt(tokens, 0).token, 8);
  EXPECT_LT(lookup.GuessAt(tokens, 0).chance, before);
}

TEST(PromptLookup, GuessesOnlyWhatFollowedBeforeEvenIfGramsShareASlot) {
  std::vector<TokenId> tokens = {681, 242, 578};
  PromptLookup lookup(tokens);
  tokens.push_back(124);
  lookup.Follow(tokens);
  EXPECT_EQ(lookup.GuessAt(tokens, 0).chance, 0);

  // No token comes twice, so nothing may match. About twelve of these ends share a slot.
  while (tokens.size() < 200'000) {
    tokens.push_back(static_cast<TokenId>(1000 + tokens.size() * tokens.size() % 1'000'003));
    lookup.Follow(tokens);
    ASSERT_EQ(lookup.GuessAt(tokens, 1).chance, 0) << tokens.size();
  }
}

class Speculation : public EngineFixture {
 protected:
  EngineRequest Repetitive(int max_tokens) {
    EngineRequest request = NewRequest(10, max_tokens);
    request.sampling.logit_bias = {{7, 100}};
    return request;
  }
};

TEST_F(Speculation, LookupTakesFewStepsForOutputThatRepeatsAndStopsOnTheToken) {
  Start({.prompt_lookup = true});
  CachedTokens(Repetitive(201));
  EXPECT_LT(counter_.steps, 40);
  EXPECT_EQ(counter_.steps + counter_.accepted, 201);
}

TEST_F(Speculation, LookupBacksOffWhereItCannotHelp) {
  Start({.prompt_lookup = true});
  EngineRequest request = NewRequest(10, 500);
  // Twelve tokens at random: there is soon always a match, and it is seldom right.
  request.sampling.temperature = 5;
  for (TokenId token = 0; token < 12; ++token) request.sampling.logit_bias.emplace_back(token, 100);
  CachedTokens(request);
  EXPECT_LT(counter_.drafted, 500 / 10);
}

TEST_F(Speculation, AFullBatchGetsNoDrafts) {
  Start({.max_batch_tokens = 8, .prompt_lookup = true});
  EngineRequest request = Repetitive(50);
  request.prompt = {7};
  GenerateTogether(*engine_, std::vector(8, request));
  EXPECT_EQ(counter_.drafted, 0);
}

TEST_F(Speculation, AGoodDraftModelSavesStepsAtAnyTemperatureAndAcrossShifts) {
  const ModelPair models;
  model_ = models.target;
  Start({.max_context = 128, .open_draft_model = DraftsFrom(models.draft)});
  for (const float temperature : {0.0F, 1.0F, 2.0F}) {
    EngineRequest request = NewRequest(100, 200);
    request.sampling = {.temperature = temperature, .frequency_penalty = 0.5F};
    request.context_shift = {0};
    counter_.steps = 0;
    CachedTokens(request);
    EXPECT_LT(counter_.steps, 100) << temperature;
  }
  EXPECT_EQ(engine_->stats().draft_pages_used, 0);
}

TEST_F(Speculation, ABadDraftModelIsGivenUp) {
  model_ = RandomModel({.layers = 8});
  for (const int vocab_size : {150, 260}) {
    const RandomModelShape draft = {.layers = 1, .vocab_size = vocab_size, .context = 300};
    Start({.open_draft_model = DraftsFrom(RandomModel(draft, 5))});
    EngineRequest request = NewRequest(10, 400);
    request.sampling = {.temperature = 0, .repetition_penalty = 1.5F};
    counter_.drafted = 0;
    CachedTokens(request);
    EXPECT_GT(counter_.drafted, 0);
    EXPECT_LT(counter_.drafted, 20);
  }
}

TEST_F(Speculation, ADraftModelWithAnotherVocabularyIsRefused) {
  const EngineOptions options = {.device = "cpu",
                                 .open_draft_model = DraftsFrom(RandomModel({.vocab_size = 900}))};
  EXPECT_THAT(Engine::Load(model_, options).status().ToString(),
              HasSubstr("the draft model: it has 900 tokens and the model has 203"));
}

using Constraint = EngineFixture;

TEST_F(Constraint, BindsEveryTokenWithSpeculationAndAfterAnyCut) {
  Start({.prompt_lookup = true});
  EngineRequest request = NewRequest(5, 100);
  request.sampling.logit_bias = {{3, 100}, {4, 50}};
  request.constraint = std::make_shared<RotatingConstraint>(41);
  for (int cut = 0; cut <= 41; ++cut) {
    const Answer answer = Generate(*engine_, request);
    EXPECT_EQ(answer.end.value(), FinishReason::kStop);
    ASSERT_EQ(answer.tokens.size(), 41 - cut);
    for (int i = cut; i < 41; ++i) EXPECT_EQ(answer.tokens[i - cut].id, 3 + i % 2);
    request.resumed.push_back(3 + cut % 2);
  }
  EXPECT_GT(counter_.drafted, 0);
  request.resumed = {3, 6};
  EXPECT_THAT(Refusal(request), HasSubstr("resume_token_ids: 6 is not allowed"));
}

TEST_F(Constraint, ASlowOneStallsNoOtherRequest) {
  Start();
  std::promise<void> go_on;
  EngineRequest request = NewRequest(40, 20);
  request.constraint = std::make_shared<RotatingConstraint>(10);
  const Answer expected = Cold(request);
  request.constraint = std::make_shared<RotatingConstraint>(10, [go = go_on.get_future().share()] {
    go.wait();
    return OkStatus();
  });
  Call slow(*engine_, request);
  Call cancelled(*engine_, request);
  EngineRequest other = NewRequest(5, 50);
  other.constraint = std::make_shared<RotatingConstraint>(99);
  EXPECT_EQ(Generate(*engine_, other).tokens.size(), 50);
  cancelled.Cancel();
  EXPECT_EQ(cancelled.Finish().end.status().code(), absl::StatusCode::kCancelled);
  go_on.set_value();
  EXPECT_EQ(slow.Finish().AllBits(), expected.AllBits());
}

TEST_F(Constraint, ItsErrorFailsItsOwnRequest) {
  Start();
  EngineRequest failing = NewRequest(5);
  failing.constraint =
      std::make_shared<RotatingConstraint>(9, [] { return ResourceExhausted("too ambiguous"); });
  const std::vector<Answer> answers = GenerateTogether(*engine_, {failing, NewRequest(5)});
  EXPECT_EQ(answers[0].end.status(), ResourceExhausted("too ambiguous"));
  EXPECT_EQ(answers[1].tokens.size(), 3);
}

using Embedding = EngineFixture;

TEST_F(Embedding, TheLastStateGivesTheLogitsAndTheMeanAveragesEachPrefixesLast) {
  model_ = RandomModel({.types = {DType::kF32}});
  Start({.max_context = 70, .max_batch_tokens = 16});
  const std::vector<TokenId> prompt = RandomTokens(random_, 70);
  std::vector<double> sum(64);
  std::vector<float> last;
  for (auto end = prompt.begin() + 1; end <= prompt.end(); ++end) {
    last = Generate(*engine_, {.prompt = {prompt.begin(), end}, .pooling = models::Pooling::kLast})
               .embedding;
    ASSERT_EQ(last.size(), 64);
    for (int i = 0; i < 64; ++i) sum[i] += last[i];
  }
  const Answer mean = Generate(*engine_, {.prompt = prompt, .pooling = models::Pooling::kMean});
  EXPECT_EQ(mean.tokens.size(), 0);
  for (int i = 0; i < 64; ++i) EXPECT_NEAR(mean.embedding.at(i), sum[i] / 70, 1e-6);

  const std::vector<float> output = model_.Values("output.weight");
  const auto logit = [&](TokenId token) {
    return std::inner_product(last.begin(), last.end(), output.begin() + token * 64L, 0.0);
  };
  const std::vector<TokenLogprob> top =
      Generate(Start(), {.prompt = prompt, .max_tokens = 1, .top_logprobs = 2}).tokens.at(0).top;
  EXPECT_NEAR(logit(top[0].id) - logit(top[1].id), top[0].logprob - top[1].logprob, 1e-4);
}

}  // namespace
}  // namespace ropewalk::engine
