#include "runtime/engine/sampler.h"

#include <gtest/gtest.h>

#include <map>
#include <tuple>

namespace ropewalk::engine {
namespace {

TEST(Sampler, RepetitionCountsThePromptButPresenceAndFrequencyCountOnlyTheOutput) {
  const TokenId prompt[] = {1, 1, 2};
  Sampler sampler({.repetition_penalty = 1.5F,
                   .presence_penalty = 1,
                   .frequency_penalty = 0.25F,
                   .logit_bias = {{2, -3}, {9, 4}}},
                  prompt);
  for (const TokenId token : {2, 5, 5, 5}) sampler.Count(token);

  using Edits = std::map<TokenId, std::tuple<float, float, bool>>;
  Edits edits;
  const SampleTask task = sampler.Task();
  for (const LogitEdit& edit : task.edits)
    edits[edit.token] = {edit.bias, edit.penalty, edit.repeated};
  EXPECT_EQ(task.edits.size(), 4);
  EXPECT_EQ(
      edits,
      (Edits{
          {1, {0, 0, true}}, {2, {-3, 1.25F, true}}, {5, {0, 1.75F, true}}, {9, {4, 0, false}}}));
  EXPECT_EQ(task.output_index, 4);
}

TEST(Sampler, DraftsCountAsOutputForTheTokenAfterThemAlone) {
  const TokenId prompt[] = {1, 2};
  const TokenId drafts[] = {5, 1, 7, 5, 7};
  const SamplingParams params = {.repetition_penalty = 1.5F, .frequency_penalty = 0.25F};
  Sampler ahead(params, prompt);
  Sampler counted(params, prompt);
  ahead.Count(5);
  counted.Count(5);
  const auto summary = [](const SampleTask& task) {
    std::map<TokenId, std::pair<float, bool>> edits;
    for (const LogitEdit& edit : task.edits) edits[edit.token] = {edit.penalty, edit.repeated};
    return std::tuple(edits, task.edits.size(), task.output_index);
  };
  const auto before = summary(ahead.Task());
  for (size_t depth = 1; depth <= std::size(drafts); ++depth) {
    counted.Count(drafts[depth - 1]);
    EXPECT_EQ(summary(ahead.Task({drafts, depth})), summary(counted.Task()));
  }
  EXPECT_EQ(summary(ahead.Task()), before);
}

}  // namespace
}  // namespace ropewalk::engine
