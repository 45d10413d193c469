#include "runtime/engine/speculator.h"

#include <algorithm>

namespace ropewalk::engine {
namespace {

// What reading the weights costs a step, in rows. CPUs measure from 4 to 9, and the lowest is
// the safe one. The GPU's is an estimate from the ratio of arithmetic to bandwidth.
constexpr double kCpuFixedCost = 4;
constexpr double kGpuFixedCost = 32;

}  // namespace

Speculator::Speculator(LoadedModel& model, const Generations& open, EngineObserver& observer)
    : open_(open),
      observer_(observer),
      prompt_lookup_(model.options.prompt_lookup),
      max_drafts_(model.options.max_draft_tokens),
      max_batch_tokens_(model.options.max_batch_tokens),
      fixed_cost_(model.backend->info().dedicated_memory ? kGpuFixedCost : kCpuFixedCost) {
  if (model.options.own_drafts) own_drafts_.emplace(*model.runner, fixed_cost_);
  if (model.draft == nullptr) return;
  const double relative_size = static_cast<double>(model.draft->weights().bytes) /
                               static_cast<double>(model.info.weight_bytes);
  draft_model_.emplace(*model.draft, model.options, model.info.vocab_size,
                       relative_size * (fixed_cost_ + 1));
}

Status Speculator::Propose(StepPlan& plan, Scheduler& scheduler, int stream_rows) {
  if (plan.rows() == max_batch_tokens_) return OkStatus();
  ProposeClaims(plan, stream_rows);
  if (active()) RW_RETURN_IF_ERROR(ProposeGuesses(plan));
  for (StepPlan::Chunk& chunk : plan.chunks) {
    std::vector<TokenId>& drafts = chunk.sequence->drafts;
    if (drafts.empty()) continue;
    scheduler.Extend(chunk, static_cast<int>(drafts.size()));
    drafts.resize(chunk.end() - chunk.sequence->size());
  }
  return OkStatus();
}

// Claims are as much work as prompts, so beside streams they too get only what those can bear.
void Speculator::ProposeClaims(const StepPlan& plan, int stream_rows) {
  std::vector<Generation*> replaying;
  bool has_streams = false;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    Generation& generation = *open_.at(chunk.sequence->id);
    if (chunk.end() < generation.size()) continue;
    if (generation.replays()) replaying.push_back(&generation);
    has_streams |= !generation.replays();
  }
  const int rows = has_streams ? std::min(stream_rows, max_batch_tokens_) : max_batch_tokens_;
  const int room = std::max(rows - plan.rows(), kLeastPromptTokens);
  for (Generation* generation : replaying) {
    generation->DraftClaims(DivideUp(room, static_cast<int>(replaying.size())));
  }
}

Status Speculator::ProposeGuesses(const StepPlan& plan) {
  DraftBudget budget(fixed_cost_, plan.rows());
  std::vector<Generation*> undrafted;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    Generation& generation = *open_.at(chunk.sequence->id);
    if (generation.replays() || generation.gap() > 1 || generation.RoomForDrafts() <= 0) continue;
    if (prompt_lookup_) LookUp(generation, budget);
    if (own_drafts_ && generation.drafts.empty()) own_drafts_->Propose(generation, budget);
    if (generation.drafts.empty()) undrafted.push_back(&generation);
  }
  return draft_model_ ? draft_model_->Propose(undrafted, budget) : OkStatus();
}

void Speculator::LookUp(Generation& generation, DraftBudget& budget) {
  const std::span<const TokenId> tokens = generation.tokens;
  PromptLookup& lookup = lookups_.try_emplace(&generation, tokens).first->second;
  lookup.Follow(tokens);
  double chance = 1;
  for (int depth = 0; depth < max_drafts_; ++depth) {
    const PromptLookup::Guess guess = lookup.GuessAt(tokens, depth);
    chance *= guess.chance;
    if (!budget.Take(chance, 1) || !generation.AddDraft(guess.token)) return;
  }
}

void Speculator::Review(const StepPlan::Chunk& chunk) {
  Generation& generation = *open_.at(chunk.sequence->id);
  if (generation.replays()) return generation.drafts.clear();
  int accepted = 0;
  if (!generation.drafts.empty()) {
    const auto output = std::span(generation.tokens).subspan(chunk.first + 1);
    accepted =
        static_cast<int>(std::ranges::mismatch(output, generation.drafts).in1 - output.begin());
    observer_.OnDrafts(static_cast<int>(generation.drafts.size()), accepted);
    generation.drafts.clear();
  }
  if (draft_model_) draft_model_->Review(generation, accepted);
}

void Speculator::Remove(const Generation& generation) {
  lookups_.erase(&generation);
  if (own_drafts_) own_drafts_->Remove(generation);
  if (draft_model_) draft_model_->Remove(generation);
}

}  // namespace ropewalk::engine
