#include "runtime/engine/drafters.h"

#include <algorithm>
#include <utility>

#include "base/trace.h"

namespace ropewalk::engine {
namespace {

constexpr double kWeight = 1.0 / 8;  // of each new hit or miss in a rate
constexpr int kTokensBeforeTrial = 4;
// Even one trial needs every token since the last to be computed, so trials cannot go on for ever.
constexpr int kMostFailedTrials = 4;

}  // namespace

DraftModel::DraftModel(ModelRunner& runner, const EngineOptions& options, int target_vocab_size,
                       const StepCosts& costs, double relative_size)
    : runner_(runner),
      cache_({.pages = runner.kv_pages(),
              .windows = runner.windows(),
              .reuse = options.prefix_cache,
              .state_pages = runner.kv_layout().state_pages()}),
      max_batch_tokens_(options.max_batch_tokens),
      max_drafts_(options.max_draft_tokens),
      target_vocab_size_(target_vocab_size),
      costs_(costs),
      relative_size_(relative_size) {}

int DraftModel::DraftsWanted(const Generation& generation, Shadow& shadow,
                             DraftBudget& budget) const {
  const models::ModelConfig& config = runner_.config();
  int room = std::min(max_drafts_, generation.RoomForDrafts());
  if (!config.can_shift || generation.shift.context > config.context) {
    room = std::min(room, std::min(config.context, generation.shift.context) - generation.size());
  }
  if (room <= 0 || shadow.failed_trials >= kMostFailedTrials) return 0;
  const double cost = 1 + relative_size_ * (costs_.fixed() + 1);
  int wanted = 0;
  for (double chance = shadow.hit_rate; wanted < room && budget.Take(chance, cost);) {
    ++wanted;
    chance *= shadow.hit_rate;
  }
  const bool trial = generation.size() >= shadow.next_trial && budget.IsWorth(0.9, cost);
  return wanted == 0 && trial ? 1 : wanted;
}

bool DraftModel::AddChunk(Shadow& shadow, int first, int end) {
  const auto spare = [&] { return cache_.pool().available() - cache_.StatePagesMissing(shadow); };
  const int reached = cache_.Grow(shadow, std::min(end, first + max_batch_tokens_ - batch_.rows()),
                                  std::max(spare(), 0));
  int spare_pages = spare();
  if (reached <= first || !cache_.PlanStates(shadow, first, reached, shadow.size(), spare_pages)) {
    return false;
  }
  batch_.Add(shadow, first, reached);
  shadow.written = reached;
  return reached == end;
}

bool DraftModel::PlanCatchUp(const Generation& generation, Shadow& shadow) {
  if (shadow.tokens.empty()) {
    shadow.prompt_size = generation.prompt_size;
    shadow.shift = generation.shift;
    shadow.owner = generation.owner;
  }
  for (const TokenId token : std::span(generation.tokens).subspan(shadow.size())) {
    // Vocabularies may differ in their padding. Any stand-in does, since drafts are checked.
    shadow.tokens.push_back(token < runner_.config().vocab_size ? token : 0);
  }
  cache_.Reuse(shadow);
  return AddChunk(shadow, shadow.num_computed, shadow.size());
}

Status DraftModel::Propose(std::span<Generation* const> generations, DraftBudget& budget) {
  const TraceSpan span("Draft");
  for (Generation* generation : generations) {
    Shadow& shadow = shadows_[generation];
    shadow.wanted = DraftsWanted(*generation, shadow, budget);
    if (shadow.wanted == 0 || !PlanCatchUp(*generation, shadow)) continue;
    drafting_.push_back(generation);
    batch_.output_rows.push_back(batch_.rows() - 1);
  }
  while (batch_.rows() > 0) RW_RETURN_IF_ERROR(RunStep());
  return OkStatus();
}

// Runs the planned step, and plans the next.
Status DraftModel::RunStep() {
  const int vocab_size = runner_.config().vocab_size;
  std::vector<SampleTask> tasks;
  std::vector<std::vector<LogitEdit>> edits;
  for (Generation* generation : drafting_) {
    const int last = generation->size() - 1 + static_cast<int>(generation->drafts.size());
    SampleTask& task = tasks.emplace_back(generation->TaskAt(last));
    task.logprobs = false;
    task.top_tokens = 0;
    if (vocab_size >= target_vocab_size_) continue;
    std::erase_if(edits.emplace_back(task.edits.begin(), task.edits.end()),
                  [&](const LogitEdit& edit) { return edit.token >= vocab_size; });
    task.edits = edits.back();
  }
  std::vector<SampleResult> results(tasks.size());
  runner_.Sample(runner_.Forward(batch_), tasks, results);
  batch_ = {};
  const std::vector<Generation*> drafted = std::exchange(drafting_, {});
  RW_RETURN_IF_ERROR(runner_.backend().EndStep());

  for (size_t i = 0; i < drafted.size(); ++i) {
    Shadow& shadow = shadows_[drafted[i]];
    const TokenId token = results[i].token;
    if (!results[i].finite || token >= target_vocab_size_ || !drafted[i]->AddDraft(token)) continue;
    shadow.drafts.push_back(token);
    if (std::ssize(shadow.drafts) == shadow.wanted) continue;
    if (!AddChunk(shadow, shadow.written, shadow.written + 1)) continue;
    drafting_.push_back(drafted[i]);
    batch_.output_rows.push_back(batch_.rows() - 1);
  }
  return OkStatus();
}

void DraftModel::Review(const Generation& generation, int accepted) {
  const auto found = shadows_.find(&generation);
  if (found == shadows_.end() || found->second.written == 0) return;
  Shadow& shadow = found->second;
  // With no new token, the last one must be computed again for its logits.
  const int known = std::min(shadow.size() + accepted, generation.size() - 1);
  // A draft that got no row, or no mask, is neither a hit nor a miss.
  const int judged =
      std::min(generation.size() - shadow.size(), static_cast<int>(shadow.drafts.size()));
  for (int i = 0; i < judged; ++i) {
    const bool hit = shadow.drafts[i] == generation.tokens[shadow.size() + i];
    shadow.hit_rate += ((hit ? 1 : 0) - shadow.hit_rate) * kWeight;
    const bool was_trial = shadow.wanted == 1 && generation.size() > shadow.next_trial;
    shadow.failed_trials = hit ? 0 : shadow.failed_trials + (was_trial ? 1 : 0);
    if (!hit) shadow.next_trial = generation.size() + (kTokensBeforeTrial << shadow.failed_trials);
  }
  shadow.tokens.insert(shadow.tokens.end(), shadow.drafts.begin(),
                       shadow.drafts.begin() + accepted);
  shadow.drafts.clear();
  cache_.Advance(shadow, std::min(std::exchange(shadow.written, 0), known));
}

void DraftModel::Remove(const Generation& generation) {
  const auto found = shadows_.find(&generation);
  if (found == shadows_.end()) return;
  cache_.Release(found->second);
  shadows_.erase(found);
}

}  // namespace ropewalk::engine
