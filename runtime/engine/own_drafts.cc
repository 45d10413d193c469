#include "runtime/engine/drafters.h"

#include <algorithm>

#include "base/trace.h"

namespace ropewalk::engine {
namespace {

constexpr double kGuessWeight = 1.0 / 64;  // of each new hit or miss in the rate
// A head that has missed for a while is still heard when few sequences run, so it can recover.
constexpr double kLeastHope = 0.4;

}  // namespace

Status OwnDrafts::Follow(const StepPlan& plan, const Generations& open, Batch batch) {
  const TraceSpan span("Draft");
  const DraftBudget budget(fixed_cost_, static_cast<int>(plan.chunks.size()));
  const bool is_worth_guessing = budget.IsWorth(std::max(hit_rate_, kLeastHope), 1);
  batch.token_ids.clear();
  batch.output_rows.clear();
  guessing_.clear();
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    Generation& generation = *open.at(chunk.sequence->id);
    Guess& guess = guesses_[&generation];
    if (guess.index >= 0 && guess.index < generation.size()) {
      hit_rate_ +=
          ((generation.tokens[guess.index] == guess.token ? 1 : 0) - hit_rate_) * kGuessWeight;
      guess = {};
    }
    for (int next = chunk.first + 1; next <= chunk.end(); ++next) {
      if (next == generation.size() - 1 && is_worth_guessing && !generation.replays() &&
          generation.RoomForDrafts() > 0) {
        batch.output_rows.push_back(batch.rows());
        guessing_.push_back(&generation);
      }
      // Rows after a draft that missed will be written again.
      batch.token_ids.push_back(next < generation.size() ? generation.tokens[next] : 0);
    }
  }
  tasks_.clear();
  for (Generation* generation : guessing_) tasks_.push_back(generation->TaskForGuess());
  results_.resize(tasks_.size());
  runner_.Sample(runner_.Predict(batch), tasks_, results_);
  RW_RETURN_IF_ERROR(runner_.backend().EndStep());
  for (size_t i = 0; i < guessing_.size(); ++i) {
    if (results_[i].finite) guesses_[guessing_[i]] = {guessing_[i]->size(), results_[i].token};
  }
  return OkStatus();
}

void OwnDrafts::Propose(Generation& generation, DraftBudget& budget) {
  const Guess guess = guesses_[&generation];
  if (guess.index == generation.size() && budget.Take(hit_rate_, 1))
    generation.AddDraft(guess.token);
}

}  // namespace ropewalk::engine
