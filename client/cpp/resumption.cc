#include "client/cpp/resumption.h"

#include <algorithm>

namespace ropewalk {

v1::GenerateRequest Resumption::NextRequest() {
  v1::GenerateRequest request = request_;
  if (!started_) return request;
  const bool by_choice = request.n() > 1 || !request.resume_choices().empty();
  while (by_choice && request.resume_choices_size() < request.n()) request.add_resume_choices();
  resumed_tokens_ = 0;
  for (const auto& [index, tokens] : tokens_) {
    if (index < 0 || index >= std::max(request.n(), 1)) continue;
    auto* ids = by_choice ? request.mutable_resume_choices(index)->mutable_ids()
                          : request.mutable_resume_token_ids();
    ids->Add(tokens.begin(), tokens.end());
    resumed_tokens_ += static_cast<int>(tokens.size());
  }
  // The prompt's scores all come before the first token.
  if (!tokens_.empty()) request.set_prompt_logprobs(false);
  scores_to_skip_ = prompt_scores_;
  return request;
}

bool Resumption::Take(v1::GenerateStreamResponse& message) {
  const bool first = !std::exchange(started_, true);
  if (!first) message.clear_warnings();
  if (message.has_seed()) {
    has_header_ = true;
    request_.mutable_sampling()->set_seed(message.seed());
    request_.set_fingerprint(message.fingerprint());
  }
  const int skipped = std::min(scores_to_skip_, message.prompt_logprobs_size());
  message.mutable_prompt_logprobs()->DeleteSubrange(0, skipped);
  scores_to_skip_ -= skipped;
  prompt_scores_ += message.prompt_logprobs_size();

  for (int place = message.choices_size() - 1; place >= 0; --place) {
    if (finished_.contains(message.choices(place).index())) {
      message.mutable_choices()->DeleteSubrange(place, 1);
    }
  }
  for (const v1::Choice& choice : message.choices()) {
    std::vector<int32_t>& tokens = tokens_[choice.index()];
    tokens.insert(tokens.end(), choice.token_ids().begin(), choice.token_ids().end());
    if (choice.finish_reason() != v1::FINISH_REASON_UNSPECIFIED) finished_.insert(choice.index());
  }
  if (message.has_usage()) {
    v1::Usage& usage = *message.mutable_usage();
    usage.set_completion_tokens(usage.completion_tokens() + resumed_tokens_);
    complete_ = true;
  }
  return first || complete_ || !message.choices().empty() || !message.prompt_logprobs().empty();
}

}  // namespace ropewalk
