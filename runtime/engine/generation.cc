#include "runtime/engine/generation.h"

#include <algorithm>
#include <utility>

namespace ropewalk {
namespace {

static_assert(kMaxTopLogprobs <= kMaxTopTokens);

double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

ScoredToken Scored(const SampleTask& task, const SampleResult& result) {
  ScoredToken token = {result.token, result.logprob};
  for (int i = 0; i < task.top_tokens; ++i) {
    token.top.push_back({result.top_tokens[i], result.top_logprobs[i]});
  }
  return token;
}

}  // namespace

Generation::Generation(EngineRequest request, const EngineInfo& engine, EngineObserver& observer,
                       std::shared_ptr<Mailbox> mailbox, std::function<void()> on_output)
    : observer_(observer),
      mailbox_(std::move(mailbox)),
      on_output_(std::move(on_output)),
      sampler_(std::move(request.sampling), request.prompt),
      stop_tokens_(std::move(request.stop_tokens)),
      prompt_size_(static_cast<int>(request.prompt.size())),
      max_size_(prompt_size_ + std::min(request.max_tokens.value_or(engine.max_context),
                                        engine.max_context - prompt_size_)),
      next_scored_(request.prompt_logprobs_from.value_or(prompt_size_)),
      logprobs_(request.logprobs || request.top_logprobs > 0),
      top_logprobs_(std::min(request.top_logprobs, engine.vocab_size)),
      deadline_(request.deadline) {
  std::ranges::sort(stop_tokens_);
  tokens = std::move(request.prompt);
  priority = request.priority;
  if (size() == max_size_) finish_ = FinishReason::kLength;
  for (const TokenId token : request.resumed) {
    if (!finish_) NoteOutput(token);
  }
  EndIfComplete();
}

void Generation::Poll(Clock::time_point now) {
  if (mailbox_->cancelled()) Fail(Cancelled("the request was cancelled"));
  if (now >= deadline_) Fail(DeadlineExceeded("the request's deadline passed"));
  paused = mailbox_->full();
}

void Generation::NoteScheduled(Clock::time_point now) {
  if (!std::exchange(scheduled_, true)) observer_.OnFirstScheduled(Seconds(now - submitted_));
}

bool Generation::WantsLogits(int index) const {
  if (index + 1 < prompt_size_) return index + 1 >= next_scored_;
  return index + 1 == size() && !finish_;
}

SampleTask Generation::TaskAt(int index) const {
  const bool scoring = index + 1 < prompt_size_;
  SampleTask task = scoring ? SampleTask{.given_token = tokens[index + 1]} : sampler_.Task();
  task.logprobs = scoring || logprobs_;
  task.top_tokens = top_logprobs_;
  return task;
}

void Generation::Accept(int index, const SampleResult& result, Clock::time_point now) {
  if (ended_) return;
  if (!result.finite) {
    return Fail(Internal(
        "the model's logits after token {} are not finite; its weights may be damaged", index));
  }
  if (index + 1 < prompt_size_) {
    news_.prompt.push_back(Scored(TaskAt(index), result));
    next_scored_ = index + 2;
  } else {
    news_.tokens.push_back(Scored(TaskAt(index), result));
    NoteOutput(result.token);
    if (last_token_time_) {
      observer_.OnNextToken(Seconds(now - *last_token_time_));
    } else {
      observer_.OnFirstToken(Seconds(now - submitted_));
    }
    last_token_time_ = now;
  }
  EndIfComplete();
}

void Generation::NoteOutput(TokenId token) {
  tokens.push_back(token);
  sampler_.Count(token);
  if (std::ranges::binary_search(stop_tokens_, token)) {
    finish_ = FinishReason::kStop;
  } else if (size() == max_size_) {
    finish_ = FinishReason::kLength;
  }
}

void Generation::EndIfComplete() {
  if (!finish_ || next_scored_ < prompt_size_) return;
  ended_ = true;
  news_.end = *finish_;
}

void Generation::Fail(Status error) {
  if (!std::exchange(ended_, true)) news_.end = std::move(error);
}

void Generation::Publish() {
  if (news_.prompt.empty() && news_.tokens.empty() && !news_.end) return;
  if (mailbox_->Post(std::exchange(news_, {})) && on_output_) on_output_();
}

}  // namespace ropewalk
