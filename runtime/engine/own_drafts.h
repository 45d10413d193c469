// Drafts from the model's own prediction head. It follows every step, to keep its cache whole, and
// guesses one token past each new one.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runtime/engine/draft_budget.h"
#include "runtime/engine/generation.h"
#include "runtime/engine/model_runner.h"
#include "runtime/engine/scheduler.h"

namespace ropewalk {

class OwnDrafts {
 public:
  OwnDrafts(ModelRunner& runner, double fixed_cost) : runner_(runner), fixed_cost_(fixed_cost) {}

  // Comes right after the plan's batch has run, while its sequences still have their drafts.
  Status Follow(const StepPlan& plan, const Generations& open, Batch batch);
  void Propose(Generation& generation, DraftBudget& budget);
  void Remove(const Generation& generation) { guesses_.erase(&generation); }

 private:
  struct Guess {
    int index = -1;
    TokenId token = 0;
  };

  ModelRunner& runner_;
  double fixed_cost_;
  double hit_rate_ = 0.75;
  std::unordered_map<const Generation*, Guess> guesses_;

  std::vector<Generation*> guessing_;
  std::vector<SampleTask> tasks_;
  std::vector<SampleResult> results_;
};

}  // namespace ropewalk
