#include "runtime/engine/sampler.h"

#include <gtest/gtest.h>

#include <map>
#include <tuple>

namespace ropewalk {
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

}  // namespace
}  // namespace ropewalk
