#include "runtime/engine/speculator.h"

#include <algorithm>

namespace ropewalk::engine {
namespace {

// What reading the weights costs a step, in rows, until that has been measured.
constexpr double kCpuFixedCost = 5;
constexpr double kGpuFixedCost = 16;
// A grammar fixes the text, but not how it is cut into tokens. The last may run on into what
// follows.
constexpr double kForcedChance = 0.9;
constexpr double kLastForcedChance = 0.6;
// A weaker match would take the place of a better guess.
constexpr double kChanceOfANetwork = 0.6;
// Drafts must repay the time for which a device idles while the host reads a step's results.
constexpr double kGainWorthWaitingFor = 1.15;

}  // namespace

Speculator::Speculator(LoadedModel& model, const Generations& open, EngineObserver& observer)
    : open_(open),
      observer_(observer),
      prompt_lookup_(model.options.prompt_lookup),
      remembers_answers_(prompt_lookup_ && model.options.prefix_cache),
      max_drafts_(model.options.max_draft_tokens),
      max_batch_tokens_(model.options.max_batch_tokens),
      costs_(model.backend->device().is_gpu() ? kGpuFixedCost : kCpuFixedCost,
             model.options.fixed_step_cost) {
  if (model.runner->config().predicts) own_drafts_.emplace(*model.runner, costs_, max_drafts_);
  if (model.draft == nullptr) return;
  const double relative_size = static_cast<double>(model.draft->weights().bytes) /
                               static_cast<double>(model.info.weight_bytes);
  draft_model_.emplace(*model.draft, model.options, model.info.vocab_size, costs_, relative_size);
}

Status Speculator::Propose(StepPlan& plan, Scheduler& scheduler, int stream_rows) {
  if (plan.rows() == max_batch_tokens_) return OkStatus();
  ProposeClaims(plan, stream_rows);
  RW_RETURN_IF_ERROR(ProposeGuesses(plan));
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

// A prompt's first token is not held up. A recurrent model computes right drafts again.
bool Speculator::MayDraft(const Generation& generation, const StepPlan::Chunk& chunk) {
  return !generation.replays() && chunk.end() >= generation.size() &&
         (generation.gap() == 1 || generation.size() > generation.prompt_size) &&
         generation.RoomForDrafts() > 0;
}

Status Speculator::ProposeGuesses(const StepPlan& plan) {
  DraftBudget budget(costs_.fixed(), plan.rows());
  std::vector<Generation*> undrafted;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    Generation& generation = *open_.at(chunk.sequence->id);
    if (!MayDraft(generation, chunk)) continue;
    if (prompt_lookup_) LookUp(generation, budget);
    if (own_drafts_ && generation.drafts.empty()) own_drafts_->Propose(generation, budget);
    if (generation.drafts.empty()) undrafted.push_back(&generation);
  }
  return draft_model_ ? draft_model_->Propose(undrafted, budget) : OkStatus();
}

const PromptLookup& Speculator::LookupOf(const Generation& generation) {
  auto found = lookups_.find(&generation);
  if (found == lookups_.end()) {
    found =
        lookups_.try_emplace(&generation, generation.tokens, answers_.Of(generation.owner)).first;
  }
  found->second.Follow(generation.tokens);
  return found->second;
}

// What a grammar forces comes first, and a match goes on from there if it agrees.
void Speculator::LookUp(Generation& generation, DraftBudget& budget) {
  const PromptLookup& lookup = LookupOf(generation);
  const std::span<const TokenId> forced = generation.forced();
  const bool networks_draft = own_drafts_ || draft_model_;
  double chance = 1;
  bool agrees = true;
  for (int depth = 0; depth < max_drafts_; ++depth) {
    PromptLookup::Guess guess = lookup.GuessAt(generation.tokens, depth);
    if (!agrees) guess = {};
    const bool is_last = depth + 1 == std::ssize(forced);
    if (depth < std::ssize(forced) && guess.token == forced[depth]) {
      guess.chance = std::max(guess.chance, kForcedChance);
    } else if (depth < std::ssize(forced) && !(is_last && guess.chance > kLastForcedChance)) {
      agrees = false;
      guess = {forced[depth], is_last ? kLastForcedChance : kForcedChance};
    }
    chance *= guess.chance;
    if (depth == 0 && networks_draft && chance < kChanceOfANetwork) return;
    if (!budget.Take(chance, 1) || !generation.AddDraft(guess.token)) return;
  }
}

// The token under way must be guessed right too, for the match to go on.
bool Speculator::WantsResults(const StepPlan& plan) {
  if (own_drafts_ || draft_model_) return true;
  if (!prompt_lookup_) return false;
  DraftBudget budget(costs_.fixed(), static_cast<int>(plan.chunks.size()));
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    const Generation& generation = *open_.at(chunk.sequence->id);
    if (!MayDraft(generation, chunk)) continue;
    const PromptLookup& lookup = LookupOf(generation);
    double chance = lookup.GuessAt(generation.tokens, 0).chance;
    for (int depth = 1; depth <= max_drafts_; ++depth) {
      chance *= lookup.GuessAt(generation.tokens, depth).chance;
      if (!budget.Take(chance, 1)) break;
    }
  }
  return budget.gain() > kGainWorthWaitingFor;
}

void Speculator::Review(const StepPlan::Chunk& chunk) {
  Generation& generation = *open_.at(chunk.sequence->id);
  if (generation.replays()) return generation.drafts.clear();
  int accepted = 0;
  if (!generation.drafts.empty()) {
    const auto output =
        std::span(generation.tokens).subspan(chunk.end() - generation.drafts.size());
    accepted =
        static_cast<int>(std::ranges::mismatch(output, generation.drafts).in1 - output.begin());
    observer_.OnDrafts(static_cast<int>(generation.drafts.size()), accepted);
    generation.drafts.clear();
  }
  if (draft_model_) draft_model_->Review(generation, accepted);
}

void Speculator::Remove(const Generation& generation) {
  if (remembers_answers_ && generation.ended() && !generation.replays()) {
    answers_.Add(generation.owner, generation.known_tokens(), generation.prompt_size);
  }
  lookups_.erase(&generation);
  if (own_drafts_) own_drafts_->Remove(generation);
  if (draft_model_) draft_model_->Remove(generation);
}

}  // namespace ropewalk::engine
