#include "server/api/event_stream.h"

#include <algorithm>
#include <utility>

#include "runtime/text/grammar/matcher.h"
#include "server/api/request_plan.h"

namespace ropewalk::server::api {
namespace {

// With 20 top log-probabilities each, this many tokens fit easily in a default client's 4 MiB.
constexpr size_t kMaxEventTokens = 1024;

// A sequence's token, with room to grow, the sampler's count of it and the keys of its pages.
constexpr int64_t kBytesPerToken = 16;
constexpr int64_t kSequenceBytes = 4 << 10;
// What may wait for a slow reader, in the engine and then here.
constexpr int64_t kWaitingTokens = 256;

// Each choice has a copy of the request.
int64_t BytesOfChoice(const engine::EngineRequest& request) {
  const int64_t scores = request.logprobs || request.prompt_logprobs_from ? 1 : 0;
  return kSequenceBytes +
         kBytesPerToken * (std::ssize(request.prompt) + std::ssize(request.resumed)) +
         std::ssize(request.cache_salt) + kBytesPerToken * std::ssize(request.sampling.logit_bias) +
         kBytesPerToken * std::ssize(request.sampling.suppressed) +
         kWaitingTokens * (scores + std::clamp(request.top_logprobs, 0, engine::kMaxTopLogprobs)) *
             int64_t{sizeof(SpelledLogprob)};
}

// What the engine keeps for one step's claimed tokens.
int64_t BytesOfClaim(const engine::EngineRequest& request, int vocab_size) {
  const int64_t tokens = std::min<int64_t>(std::ssize(*request.claimed), engine::kMaxStepClaims);
  const int64_t mask = request.constraint != nullptr ? vocab_size / 8 : 0;
  const int64_t edits = std::ssize(request.prompt) + std::ssize(request.resumed) +
                        std::ssize(*request.claimed) + std::ssize(request.sampling.logit_bias) +
                        std::ssize(request.sampling.suppressed);
  const int64_t edit_bytes = request.sampling.HasPenalties() ? edits * kBytesPerToken : 0;
  return tokens * mask + std::min(tokens * edit_bytes, engine::kMaxClaimEditBytes);
}

}  // namespace

EventStream::EventStream(TaskPool& readers, metrics::Metrics& metrics, access::CallMemory memory)
    : wakeup_(std::make_shared<Wakeup>(readers)), metrics_(metrics), memory_(std::move(memory)) {}

EventStream::~EventStream() { CancelChoices(); }

Status EventStream::Start(registry::ModelHandle model, const GenerationRequest& request) {
  model_ = std::move(model);
  RW_ASSIGN_OR_RETURN(RequestPlan whole, PlanRequest(*model_, request));
  engine::EngineRequest& plan = whole.engine;
  usage_.prompt_tokens = static_cast<int>(plan.prompt.size());
  header_ = {model_->name,
             whole.fingerprint,
             plan.sampling.seed,
             usage_.prompt_tokens,
             plan.sampling.temperature,
             plan.sampling.top_p,
             std::move(whole.warnings)};
  scoring_prompt_ = plan.prompt_logprobs_from.has_value();
  cutoff_ = whole.cutoff;
  grammar_ = whole.grammar;
  if (grammar_) grammar_bytes_ = grammar_->bytes();
  // All at once, so that a request that cannot fit starts no choice.
  RW_RETURN_IF_ERROR(
      memory_.Hold(request.n * BytesOfChoice(plan) +
                   (grammar_ ? static_cast<int64_t>(grammar_->compiled_bytes()) : 0)));

  Status status;
  for (int i = 0; i < request.n && status.ok(); ++i) {
    plan.sampling.choice = i;
    if (!request.resume_choices.empty()) plan.resumed = request.resume_choices[i];
    if (!request.claimed.empty()) {
      plan.claimed = request.claimed[i];
      status = memory_.Hold(BytesOfClaim(plan, model_->info().vocab_size));
    }
    if (status.ok()) status = Submit(whole, request.stop);
    plan.prompt_logprobs_from.reset();  // the same for every choice
  }
  if (status.ok()) metrics_.AddPromptTokens(usage_.prompt_tokens);

  const std::lock_guard lock(mutex_);
  failure_.Update(status);
  if (!failure_.ok()) CancelChoices();
  started_ = true;
  wakeup_->Signal();
  return status;
}

Status EventStream::Submit(const RequestPlan& plan, const std::vector<std::string>& stop_strings) {
  engine::EngineRequest request = plan.engine;
  ChoiceDecoder decoder(*model_->tokenizer, plan, stop_strings);
  RW_RETURN_IF_ERROR(decoder.Resume(request.resumed));
  if (decoder.stopped()) {
    // Nothing is left to generate, but the engine still checks the request and scores the prompt.
    const int resumed = static_cast<int>(request.resumed.size());
    request.max_tokens = std::min(request.max_tokens.value_or(resumed), resumed);
  }
  RW_ASSIGN_OR_RETURN(
      std::shared_ptr<engine::RequestHandle> handle,
      model_->engine->Submit(std::move(request), [wakeup = wakeup_] { wakeup->Signal(); }));
  choices_.push_back({std::move(handle), std::move(decoder)});
  return OkStatus();
}

void EventStream::Next(Reader reader) {
  wakeup_->Await(
      [self = shared_from_this(), reader = std::move(reader)] { self->Deliver(reader); });
}

void EventStream::Cancel(Status reason) {
  const std::lock_guard lock(mutex_);
  failure_.Update(std::move(reason));
  if (started_) CancelChoices();
  wakeup_->Signal();
}

bool EventStream::cancelled() const {
  const std::lock_guard lock(mutex_);
  return !failure_.ok();
}

void EventStream::CancelChoices() {
  for (const Choice& choice : choices_) choice.handle->Cancel();
}

void EventStream::Deliver(const Reader& reader) {
  std::unique_lock lock(mutex_);
  const bool running = started_ && failure_.ok();
  lock.unlock();
  if (running) {
    if (Status status = Collect(); !status.ok()) Cancel(std::move(status));
  }
  lock.lock();
  const Status failure = failure_;
  lock.unlock();
  if (!failure.ok()) return reader(failure);
  if (!running || backlog_.empty()) return Next(reader);

  GenerationEvent event = std::move(backlog_.front());
  backlog_.pop_front();
  event.header = std::exchange(header_, std::nullopt);
  reader(std::move(event));
}

Status EventStream::Collect() {
  // The engine is read only when the backlog is gone, and that is what pauses a slow reader.
  const bool had_backlog = !backlog_.empty();
  if (!had_backlog) {
    for (Choice& choice : choices_) {
      if (!choice.finished) RW_RETURN_IF_ERROR(Collect(choice));
      if (scoring_prompt_) break;  // the others wait for choice 0 to score the prompt
    }
    if (std::ranges::all_of(choices_, &Choice::finished)) backlog_.back().usage = usage_;
  }
  // The signal for this turn may have been the engine's, and must not be lost unread.
  if (had_backlog || backlog_.size() > 1) wakeup_->Signal();
  return OkStatus();
}

Status EventStream::Collect(Choice& choice) {
  const engine::EngineOutput output = choice.handle->Read();
  for (const engine::ScoredToken& token : output.prompt) {
    EventWithRoomFor(1).prompt_logprobs.push_back(Spell(*model_->tokenizer, token));
  }
  if (output.tokens.empty() && !output.end) return OkStatus();
  scoring_prompt_ = false;
  if (&choice == choices_.data()) usage_.cached_tokens = output.cached_tokens;
  usage_.dropped_tokens = std::max(usage_.dropped_tokens, output.dropped_tokens);

  RW_ASSIGN_OR_RETURN(ChoicePiece piece, choice.decoder.Decode(output));
  if (piece.finish_reason == engine::FinishReason::kLength) RW_RETURN_IF_ERROR(cutoff_);
  RW_RETURN_IF_ERROR(PayForGrowth(piece.token_ids.size()));
  choice.finished = piece.finish_reason.has_value();
  if (choice.finished) usage_.reasoning_tokens += choice.decoder.reasoning_tokens();
  if (choice.finished && !output.end) choice.handle->Cancel();
  const size_t tokens = piece.token_ids.size();
  usage_.completion_tokens += static_cast<int>(tokens);
  metrics_.AddGeneratedTokens(static_cast<int>(tokens));
  EventWithRoomFor(tokens).choices.push_back(std::move(piece));
  return OkStatus();
}

// A grammar learns as it is used, and whoever uses it meanwhile keeps that in memory.
Status EventStream::PayForGrowth(size_t tokens) {
  const size_t most = grammar_ ? std::max(grammar_->bytes(), grammar_bytes_) : 0;
  const size_t learned = most - std::exchange(grammar_bytes_, most);
  return memory_.Hold(static_cast<int64_t>(tokens * kBytesPerToken + learned));
}

GenerationEvent& EventStream::EventWithRoomFor(size_t tokens) {
  if (backlog_.empty() || tokens_in_last_event_ + tokens > kMaxEventTokens) {
    backlog_.emplace_back();
    tokens_in_last_event_ = 0;
  }
  tokens_in_last_event_ += tokens;
  return backlog_.back();
}

}  // namespace ropewalk::server::api
