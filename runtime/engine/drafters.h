// The three sources of guessed tokens, and what a guess is worth.
#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/engine/generation.h"
#include "runtime/engine/model_runner.h"
#include "runtime/engine/request.h"
#include "runtime/engine/scheduler.h"

namespace ropewalk::engine {

// Judges whether one more draft makes a step yield more tokens for its time.

// A step is taken to cost one unit for each row, and a fixed number for reading the weights. So the
// fuller the batch, the surer a draft must be.
class DraftBudget {
 public:
  DraftBudget(double fixed_cost, int rows) : cost_(fixed_cost + rows), tokens_(rows) {}

  // `chance` is that of this draft and all before it being right.
  bool IsWorth(double chance, double cost) const { return chance * cost_ > cost * tokens_; }
  bool Take(double chance, double cost) {
    if (!IsWorth(chance, cost)) return false;
    cost_ += cost;
    tokens_ += chance;
    return true;
  }

 private:
  double cost_;
  double tokens_;
};

// Guesses that a sequence goes on as it did the last time that it ended in the same tokens.
class PromptLookup {
 public:
  struct Guess {
    TokenId token = 0;
    double chance = 0;  // that it is right, if those before it are
  };

  explicit PromptLookup(std::span<const TokenId> prompt);

  // Takes the whole sequence. Each new token scores the guess that would have been made for it, so
  // the chances are learned without a draft being tried.
  void Follow(std::span<const TokenId> tokens);
  // For the token `depth` places after the first unknown one. Its chance is 0 if there is no match.
  Guess GuessAt(std::span<const TokenId> tokens, int depth) const;

 private:
  // Matches are looked for by their last 2 and their last 4 tokens.
  static constexpr std::array<int, 2> kGrams = {2, 4};
  static constexpr int kLongMatch = 16;

  static size_t KindOf(int match_length);
  // Notes where the last few tokens end, and switches to a longer match if they give one.
  void Index(std::span<const TokenId> tokens);

  // For the hash of a few tokens, the index that last followed them. Newer entries overwrite older.
  std::vector<int> followers_;
  int seen_ = 0;
  int source_ = 0;  // the index of the guess for the next token
  int match_length_ = 0;
  // For matches of at least 2, 4, 8 and 16 tokens.
  std::array<double, 4> hit_rates_ = {0.2, 0.4, 0.75, 0.9};
};

// Drafts from the model's own prediction head. It follows every step, to keep its cache whole, and
// guesses one token past each new one.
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

// Drafts tokens with a smaller model. It samples with the request's own settings and noise, so it
// picks the large model's token far more often than a fresh draw would.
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
  kv::KvCache cache_;
  int max_batch_tokens_;
  int max_drafts_;
  int target_vocab_size_;
  double step_cost_;
  std::unordered_map<const Generation*, Shadow> shadows_;

  Batch batch_;
  std::vector<Generation*> drafting_;  // one for each of its output rows
};

}  // namespace ropewalk::engine
