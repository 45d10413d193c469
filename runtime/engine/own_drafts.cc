#include "runtime/engine/drafters.h"

#include <algorithm>

#include "base/trace.h"

namespace ropewalk::engine {
namespace {

constexpr double kGuessWeight = 1.0 / 64;  // of each new hit or miss in a rate
// A head that has missed for a while is still heard when few sequences run, so it can recover.
constexpr double kLeastHope = 0.5;

}  // namespace

void OwnDrafts::Score(const Generation& generation) {
  Guesses& guesses = guesses_[&generation];
  for (int depth = 0; depth < std::ssize(guesses.tokens); ++depth) {
    if (guesses.index + depth >= generation.size()) break;
    const bool hit = generation.tokens[guesses.index + depth] == guesses.tokens[depth];
    hit_rates_[depth] += ((hit ? 1 : 0) - hit_rates_[depth]) * kGuessWeight;
    if (!hit) break;
  }
  guesses = {generation.size()};
}

int OwnDrafts::RoundsWorthRunning(int sequences) const {
  DraftBudget budget(costs_.fixed(), sequences);
  double chance = 1;
  for (int round = 0; round < most_rounds_; ++round) {
    chance *= std::max(hit_rates_[round], kLeastHope);
    if (!budget.Take(chance * sequences, sequences + costs_.head())) return round;
  }
  return most_rounds_;
}

Status OwnDrafts::Follow(const StepPlan& plan, const Generations& open, Batch batch) {
  const TraceSpan span("Draft");
  int rounds = RoundsWorthRunning(static_cast<int>(plan.chunks.size()));
  batch.token_ids.clear();
  batch.output_rows.clear();
  guessing_.clear();
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    Generation& generation = *open.at(chunk.sequence->id);
    Score(generation);
    for (int next = chunk.first + 1; next <= chunk.end(); ++next) {
      if (next == generation.size() - 1 && rounds > 0 && !generation.replays() &&
          generation.RoomForDrafts() > 0) {
        batch.output_rows.push_back(batch.rows());
        guessing_.push_back(&generation);
        // Each later round stores one more position, which needs a page.
        rounds = std::min(rounds, 1 + RoundUp(chunk.end(), kPageTokens) - next);
      }
      // Rows after a draft that missed will be written again.
      batch.token_ids.push_back(next < generation.size() ? generation.tokens[next] : 0);
    }
  }
  RW_RETURN_IF_ERROR(Guess(batch));
  for (int round = 1; round < rounds && !guessing_.empty(); ++round) {
    RW_RETURN_IF_ERROR(Guess(NextRound()));
  }
  return OkStatus();
}

// The head takes its own last state in place of the model's, with its own last guess.
Batch OwnDrafts::NextRound() {
  Batch batch;
  for (Generation* generation : guessing_) {
    std::vector<TokenId>& guessed = guesses_[generation].tokens;
    const int index = generation->size() - 2 + static_cast<int>(guessed.size());
    batch.output_rows.push_back(batch.rows());
    generation->drafts.swap(guessed);
    batch.Add(*generation, index, index + 1);
    generation->drafts.swap(guessed);
    batch.token_ids.back() = guessed.back();
  }
  return batch;
}

Status OwnDrafts::Guess(const Batch& batch) {
  const Clock::time_point start = Clock::now();
  tasks_.clear();
  for (Generation* generation : guessing_) {
    tasks_.push_back(generation->TaskForGuess(guesses_[generation].tokens));
  }
  results_.resize(tasks_.size());
  runner_.Sample(runner_.Predict(batch), tasks_, results_);
  RW_RETURN_IF_ERROR(runner_.backend().EndStep());
  for (size_t i = 0; i < guessing_.size(); ++i) {
    guesses_[guessing_[i]].tokens.push_back(results_[i].finite ? results_[i].token : 0);
  }
  if (!guessing_.empty()) {
    costs_.ObserveHead(std::chrono::duration<double>(Clock::now() - start).count());
  }
  return OkStatus();
}

void OwnDrafts::Propose(Generation& generation, DraftBudget& budget) {
  const Guesses& guesses = guesses_[&generation];
  if (guesses.index != generation.size()) return;
  double chance = 1;
  for (size_t depth = 0; depth < guesses.tokens.size(); ++depth) {
    chance *= hit_rates_[depth];
    if (!budget.Take(chance, 1) || !generation.AddDraft(guesses.tokens[depth])) return;
  }
}

}  // namespace ropewalk::engine
