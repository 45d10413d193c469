// Drafts tokens with a smaller model. It samples with the request's own settings and noise, so it
// picks the large model's token far more often than a fresh draw would.
#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/engine/draft_budget.h"
#include "runtime/engine/generation.h"
#include "runtime/engine/model_runner.h"

namespace ropewalk {

class DraftModel {
 public:
  // `step_cost` is what one of its steps costs in a DraftBudget's units.
  DraftModel(ModelRunner& runner, const EngineOptions& options, int target_vocab_size,
             double step_cost);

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
  KvCache cache_;
  int max_batch_tokens_;
  int max_drafts_;
  int target_vocab_size_;
  double step_cost_;
  std::unordered_map<const Generation*, Shadow> shadows_;

  Batch batch_;
  std::vector<Generation*> drafting_;  // one for each of its output rows
};

}  // namespace ropewalk
