// Each optional feature under steady traffic, for the faults that take a rare coincidence.
// ENDURANCE_TOKENS says how many tokens each must generate.
#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>

#include "tests/support/engine_harness.h"

namespace ropewalk::engine {
namespace {

enum Feature : unsigned {
  kLookup = 1,
  kDraftModel = 2,
  kOwnDrafts = 4,  // of a recurrent model
  kSpill = 8,      // to memory and to a folder, behind the prefix cache
  kShift = 16,
  kSmallKv = 32,
  kConstraint = 64,
  kWindow = 128,
};

struct Features {
  const char* name;
  unsigned set;

  bool has(Feature feature) const { return (set & feature) != 0; }
};

constexpr int kEnduranceContext = 128;
constexpr int kEnduranceVocabulary = 64;

EngineRequest SteadyRequest(check::Random& random, const Features& features,
                            const std::deque<std::vector<TokenId>>& chats) {
  const auto sometimes = [&] { return check::Between(random, 0, 2) == 0; };
  EngineRequest request = {
      .prompt = chats[check::Between(random, 0, static_cast<int>(chats.size()) - 1)]};
  request.prompt.resize(std::min<size_t>(request.prompt.size(), check::Between(random, 0, 70)));
  for (const TokenId token :
       RandomTokens(random, check::Between(random, 1, 5), kEnduranceVocabulary)) {
    request.prompt.push_back(token);
  }
  if (features.has(kShift)) request.context_shift = {sometimes() ? 20 : 0};
  request.max_tokens = check::Between(random, 1, 3 * kEnduranceContext);
  request.sampling = {.temperature = sometimes() ? 0.0F : 3.0F, .seed = random()};
  if (sometimes())
    request.sampling.logit_bias = {{7, 30.0F}, {check::Between(random, 8, 20), 28.0F}};
  request.priority = check::Between(random, 0, 8) == 0 ? 1 : 0;
  request.tenant = sometimes() ? "other" : "one";
  if (features.has(kConstraint)) {
    request.constraint = std::make_shared<RotatingConstraint>(check::Between(random, 1, 400));
  }
  return request;
}

using Endurance = testing::TestWithParam<Features>;

TEST_P(Endurance, SteadyTrafficKeepsItsBitsAndLeaksNoPage) {
  const Features& features = GetParam();
  const char* asked = std::getenv("ENDURANCE_TOKENS");
  const int64_t wanted = asked != nullptr ? std::stoll(asked) : 20'000;
  ModelPair models({.architecture = features.has(kOwnDrafts) ? "qwen35" : "llama",
                    .layers = features.has(kOwnDrafts) ? 2 : 1,
                    .width = 32,
                    .hidden = 32,
                    .heads = 2,
                    .kv_heads = 1,
                    .vocab_size = kEnduranceVocabulary,
                    .has_head = features.has(kOwnDrafts)},
                   /*target_layers=*/2);
  if (features.has(kWindow)) SlideEverySecondLayer(models.target, 40);
  EngineOptions options = {.device = "cpu",
                           .threads = 1,
                           .max_context = kEnduranceContext,
                           .kv_type = features.has(kSmallKv) ? DType::kQ8_0 : DType::kF16,
                           .prefix_cache = false};
  const std::unique_ptr<Engine> plain = Engine::Load(models.target, options).value();

  const TemporaryFolder folder;
  options.max_sequences = 8;
  options.kv_cache_bytes = 6 * KvBytes(models.target, kEnduranceContext, options.kv_type);
  options.prefix_cache = true;
  options.prompt_lookup = features.has(kLookup);
  options.own_drafts = features.has(kOwnDrafts);
  if (features.has(kDraftModel)) options.open_draft_model = DraftsFrom(models.draft);
  if (features.has(kSpill)) {
    options.spill_memory_bytes = options.kv_cache_bytes / 2;
    options.spill_folder = folder.path;
    options.spill_folder_bytes = 8 * options.kv_cache_bytes;
  }
  StepCounter counter;
  const std::unique_ptr<Engine> engine = Engine::Load(models.target, options, &counter).value();

  check::Random random(features.set);
  std::deque<std::vector<TokenId>> chats(1);
  std::deque<std::pair<EngineRequest, Call>> open;
  for (int64_t tokens = 0; tokens < wanted || !open.empty(); open.pop_front()) {
    // The crowd comes and goes, since drafts are made only while few sequences run.
    const size_t crowd = tokens / 4000 % 2 == 0 ? 2 : 12;
    while (tokens < wanted && open.size() < crowd) {
      const EngineRequest request = SteadyRequest(random, features, chats);
      open.emplace_back(request, Call(*engine, request));
    }
    auto& [request, call] = open.front();
    const Answer answer = call.Finish();
    ASSERT_TRUE(answer.end.ok()) << answer.end.status();
    if (check::Between(random, 0, 19) == 0) {
      ASSERT_EQ(answer.ids(), Generate(*plain, request).ids());
    }
    tokens += std::ssize(answer.tokens);
    chats.push_back(request.prompt);
    for (const TokenId token : answer.ids()) chats.back().push_back(token);
    if (chats.size() > 40) chats.pop_front();
  }

  EXPECT_EQ(engine->stats().kv_pages_used, 0);
  EXPECT_EQ(engine->stats().draft_pages_used, 0);
  EXPECT_GT(counter.cached_tokens, 0);
  EXPECT_EQ(counter.accepted > 0, (features.set & (kLookup | kDraftModel | kOwnDrafts)) != 0);
  EXPECT_EQ(counter.restored > 0, features.has(kSpill));
  EXPECT_EQ(counter.dropped > 0, features.has(kShift));
}

// Between them they have every feature, and no two kinds of draft hide each other.
constexpr Features kFeatureSets[] = {
    {"LookupShiftSpill", kLookup | kShift | kSpill},
    {"DraftModelSmallKvWindow", kDraftModel | kSmallKv | kWindow},
    {"OwnDraftsConstraint", kOwnDrafts | kConstraint},
};

INSTANTIATE_TEST_SUITE_P(, Endurance, testing::ValuesIn(kFeatureSets),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace ropewalk::engine
