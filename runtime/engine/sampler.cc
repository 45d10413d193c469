#include "runtime/engine/sampler.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ropewalk::engine {

Sampler::Sampler(SamplingParams params, std::span<const TokenId> prompt)
    : params_(std::move(params)) {
  for (const auto& [token, bias] : params_.logit_bias) {
    const size_t edit = Find(token).edit;
    edits_[edit].bias = bias;
  }
  for (const TokenId token : params_.suppressed) {
    const size_t edit = Find(token).edit;
    edits_[edit].bias = -std::numeric_limits<float>::infinity();
  }
  if (params_.repetition_penalty == 1) return;
  for (const TokenId token : prompt) {
    const size_t edit = Find(token).edit;
    edits_[edit].repeated = true;
  }
}

Sampler::Seen& Sampler::Find(TokenId token) {
  const auto [entry, added] = seen_.try_emplace(token, Seen{edits_.size()});
  if (added) edits_.push_back({token});
  return entry->second;
}

int64_t Sampler::DraftsWithin(int64_t bytes) const {
  if (!HasPenalties()) return INT_MAX;
  return bytes / int64_t{sizeof(LogitEdit)} / (std::ssize(edits_) + kMaxStepClaims);
}

void Sampler::Penalize(LogitEdit& edit, int outputs) const {
  edit.repeated = true;
  edit.penalty = params_.presence_penalty + params_.frequency_penalty * static_cast<float>(outputs);
}

void Sampler::Count(TokenId output) {
  ++outputs_;
  if (!HasPenalties()) return;
  Seen& seen = Find(output);
  Penalize(edits_[seen.edit], ++seen.outputs);
}

std::span<const LogitEdit> Sampler::EditsAfter(std::span<const TokenId> drafts) {
  if (drafts.empty() || !HasPenalties()) return edits_;
  draft_edits_.resize(std::max(draft_edits_.size(), drafts.size()));
  std::vector<LogitEdit>& edits = draft_edits_[drafts.size() - 1];
  edits = edits_;
  for (auto draft = drafts.begin(); draft != drafts.end(); ++draft) {
    if (std::find(drafts.begin(), draft, *draft) != draft) continue;
    const auto count = static_cast<int>(std::count(draft, drafts.end(), *draft));
    if (const auto seen = seen_.find(*draft); seen != seen_.end()) {
      Penalize(edits[seen->second.edit], seen->second.outputs + count);
    } else {
      Penalize(edits.emplace_back(LogitEdit{*draft}), count);
    }
  }
  return edits;
}

SampleTask Sampler::Task(std::span<const TokenId> drafts) {
  return {.edits = EditsAfter(drafts),
          .repetition_penalty = params_.repetition_penalty,
          .temperature = params_.temperature,
          .top_k = params_.top_k,
          .top_p = params_.top_p,
          .min_p = params_.min_p,
          .seed = params_.seed,
          .choice = params_.choice,
          .output_index = outputs_ + static_cast<uint32_t>(drafts.size())};
}

}  // namespace ropewalk::engine
