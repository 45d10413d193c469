#include "runtime/engine/sampler.h"

#include <utility>

namespace ropewalk {

Sampler::Sampler(SamplingParams params, std::span<const TokenId> prompt)
    : params_(std::move(params)) {
  for (const auto& [token, bias] : params_.logit_bias) {
    const size_t edit = Find(token).edit;
    edits_[edit].bias = bias;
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

void Sampler::Count(TokenId output) {
  ++outputs_;
  if (params_.repetition_penalty == 1 && params_.presence_penalty == 0 &&
      params_.frequency_penalty == 0) {
    return;
  }
  Seen& seen = Find(output);
  LogitEdit& edit = edits_[seen.edit];
  edit.repeated = true;
  edit.penalty =
      params_.presence_penalty + params_.frequency_penalty * static_cast<float>(++seen.outputs);
}

SampleTask Sampler::Task() const {
  return {.edits = edits_,
          .repetition_penalty = params_.repetition_penalty,
          .temperature = params_.temperature,
          .top_k = params_.top_k,
          .top_p = params_.top_p,
          .min_p = params_.min_p,
          .seed = params_.seed,
          .choice = params_.choice,
          .output_index = outputs_};
}

}  // namespace ropewalk
