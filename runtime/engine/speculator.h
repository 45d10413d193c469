// Adds guessed tokens to a step. A guess counts only if the sampler then picks that very token, so
// speculation changes how many tokens a step yields and never which.
#pragma once

#include <optional>
#include <unordered_map>

#include "runtime/engine/drafters.h"
#include "runtime/engine/loader.h"
#include "runtime/engine/prompt_lookup.h"
#include "runtime/engine/scheduler.h"

namespace ropewalk::engine {

class Speculator {
 public:
  Speculator(LoadedModel& model, const Generations& open, EngineObserver& observer);

  // Gives drafts to the plan's sequences, and lengthens their chunks. `stream_rows` is as in
  // Scheduler::Plan.
  Status Propose(StepPlan& plan, Scheduler& scheduler, int stream_rows);
  // While the step runs: whether the next one's drafts are worth waiting for its results.
  bool WantsResults(const StepPlan& plan);
  // Right after the step.
  Status Follow(const StepPlan& plan, Batch batch) {
    return own_drafts_ ? own_drafts_->Follow(plan, open_, std::move(batch)) : OkStatus();
  }
  // After the step: learns from a chunk's drafts, and clears them.
  void Review(const StepPlan::Chunk& chunk);
  // For a generation that has ended or lost its pages.
  void Remove(const Generation& generation);

  StepCosts& costs() { return costs_; }
  int draft_pages_used() const { return draft_model_ ? draft_model_->pages_used() : 0; }

 private:
  void ProposeClaims(const StepPlan& plan, int stream_rows);
  Status ProposeGuesses(const StepPlan& plan);
  static bool MayDraft(const Generation& generation, const StepPlan::Chunk& chunk);
  const PromptLookup& LookupOf(const Generation& generation);
  void LookUp(Generation& generation, DraftBudget& budget);

  const Generations& open_;
  EngineObserver& observer_;
  bool prompt_lookup_;
  bool remembers_answers_;
  int max_drafts_;
  int max_batch_tokens_;
  StepCosts costs_;
  EarlierAnswers answers_;
  std::unordered_map<const Generation*, PromptLookup> lookups_;
  std::optional<OwnDrafts> own_drafts_;
  std::optional<DraftModel> draft_model_;
};

}  // namespace ropewalk::engine
