// The two sources of guessed tokens that run a network.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/engine/draft_budget.h"
#include "runtime/engine/generation.h"
#include "runtime/engine/model_runner.h"
#include "runtime/engine/request.h"
#include "runtime/engine/scheduler.h"

namespace ropewalk::engine {

// Drafts from the model's own prediction head. It follows every step, to keep its cache whole, and
// guesses a few tokens past each new one, each from the last.
class OwnDrafts {
 public:
  OwnDrafts(ModelRunner& runner, StepCosts& costs, int max_drafts)
      : runner_(runner), costs_(costs), most_rounds_(std::min(max_drafts, kMostRounds)) {}

  // Comes right after the plan's batch has run, while its sequences still have their drafts.
  Status Follow(const StepPlan& plan, const Generations& open, Batch batch);
  void Propose(Generation& generation, DraftBudget& budget);
  void Remove(const Generation& generation) { guesses_.erase(&generation); }

 private:
  static constexpr int kMostRounds = 4;

  struct Guesses {
    int index = -1;  // of the first
    std::vector<TokenId> tokens;
  };

  // Learns from the last guesses, and clears them.
  void Score(const Generation& generation);
  int RoundsWorthRunning(int sequences) const;
  Batch NextRound();
  Status Guess(const Batch& batch);

  ModelRunner& runner_;
  StepCosts& costs_;
  int most_rounds_;
  // For each round, if the earlier ones were right.
  std::array<double, kMostRounds> hit_rates_ = {0.8, 0.7, 0.65, 0.6};
  std::unordered_map<const Generation*, Guesses> guesses_;

  std::vector<Generation*> guessing_;
  std::vector<SampleTask> tasks_;
  std::vector<SampleResult> results_;
};

// Drafts tokens with a smaller model. It samples with the request's own settings and noise, so it
// picks the large model's token far more often than a fresh draw would.
class DraftModel {
 public:
  // `relative_size` is that of its weights to the model's.
  DraftModel(ModelRunner& runner, const EngineOptions& options, int target_vocab_size,
             const StepCosts& costs, double relative_size);

  // Adds as many drafts to the generations, which have none, as the budget finds worth their cost.
  Status Propose(std::span<Generation* const> generations, DraftBudget& budget);
  // After the step in which the first `accepted` of a generation's drafts proved right.
  void Review(const Generation& generation, int accepted);
  void Remove(const Generation& generation);

  int pages_used() const { return cache_.pool().used(); }

 private:
  // A generation, as this model has computed it.
  struct Shadow : Sequence {
    int wanted = 0;   // drafts in this step
    int written = 0;  // tokens and drafts whose keys and values were stored in this step
    double hit_rate = 0.7;
    // While drafts are not worth their cost, one is tried now and then, ever more seldom.
    int failed_trials = 0;
    int next_trial = 0;
  };

  int DraftsWanted(const Generation& generation, Shadow& shadow, DraftBudget& budget) const;
  // Returns whether the shadow has caught up with the generation by the end of its chunk.
  bool PlanCatchUp(const Generation& generation, Shadow& shadow);
  bool AddChunk(Shadow& shadow, int first, int end);
  Status RunStep();

  ModelRunner& runner_;
  kv::KvCache cache_;
  int max_batch_tokens_;
  int max_drafts_;
  int target_vocab_size_;
  const StepCosts& costs_;
  double relative_size_;
  std::unordered_map<const Generation*, Shadow> shadows_;

  Batch batch_;
  std::vector<Generation*> drafting_;  // one for each of its output rows
};

}  // namespace ropewalk::engine
