#include "runtime/engine/generation.h"

#include <algorithm>
#include <utility>

namespace ropewalk::engine {
namespace {

static_assert(kMaxTopLogprobs <= kMaxTopTokens);

double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

ScoredToken Scored(const SampleResult& result, int top_tokens) {
  ScoredToken token = {result.token, result.logprob};
  for (int i = 0; i < top_tokens; ++i) {
    token.top.push_back({result.top_tokens[i], result.top_logprobs[i]});
  }
  return token;
}

}  // namespace

Generation::Generation(EngineRequest& request, const EngineInfo& engine, EngineObserver& observer,
                       std::shared_ptr<Mailbox> mailbox, std::function<void()> on_output)
    : observer_(observer),
      mailbox_(std::move(mailbox)),
      on_output_(std::move(on_output)),
      sampler_(std::move(request.sampling), request.prompt),
      stop_tokens_(std::move(request.stop_tokens)),
      logprobs_(request.logprobs || request.top_logprobs > 0),
      top_logprobs_(std::min(request.top_logprobs, engine.vocab_size)),
      deadline_(request.deadline) {
  std::ranges::sort(stop_tokens_);
  tokens = std::move(request.prompt);
  prompt_size = size();
  whole = engine.encoder;
  second_text = request.second_text;
  priority = request.priority;
  rank = request.outranks_tenants ? priority : 0;
  owner = fmt::format("{} {}{}", request.tenant.size(), request.tenant, request.cache_salt);
  tenant = std::move(request.tenant);
  if (request.context_shift) {
    shift = {engine.max_context, kv::ShiftRule::KeptFor(request.context_shift->keep)};
  }
  const int room = (request.context_shift ? kMaxHistoryTokens : engine.max_context) - prompt_size;
  max_size_ = prompt_size + std::min(request.max_tokens.value_or(room), room);
  next_scored_ = request.prompt_logprobs_from.value_or(prompt_size);
  if (size() == max_size_) finish_ = FinishReason::kLength;
  if (request.pooling) {
    pooler_.emplace(*request.pooling, prompt_size, engine.encoder);
    finish_ = FinishReason::kStop;
  }
}

StatusOr<std::unique_ptr<Generation>> Generation::Make(EngineRequest request,
                                                       const EngineInfo& engine,
                                                       EngineObserver& observer,
                                                       std::shared_ptr<Mailbox> mailbox,
                                                       std::function<void()> on_output) {
  std::unique_ptr<Generation> generation(
      new Generation(request, engine, observer, std::move(mailbox), std::move(on_output)));
  std::unique_ptr<TokenConstraint> constraint =
      request.constraint != nullptr ? request.constraint->Clone() : nullptr;
  for (const TokenId token : request.resumed) {
    if (generation->finish_) break;
    generation->NoteOutput(token);
    if (constraint == nullptr || generation->IsStop(token)) continue;
    RW_RETURN_IF_ERROR(WithContext(constraint->Accept(token), "resume_token_ids"));
  }
  if (request.claimed) {
    // An id that the model lacks is wrong, and so ends the output where it stands.
    const auto unknown = [&](TokenId token) { return token < 0 || token >= engine.vocab_size; };
    request.claimed->erase(std::ranges::find_if(*request.claimed, unknown), request.claimed->end());
    generation->claimed_ = std::move(request.claimed);
    generation->first_claimed_ = generation->size();
  }
  if (constraint != nullptr) {
    generation->masks_ = std::make_shared<TokenMasks>(std::move(constraint), engine.vocab_size);
    generation->may_repeat_last = true;
  }
  generation->Update();
  return generation;
}

void Generation::Poll(Clock::time_point now) {
  if (mailbox_->cancelled()) Fail(Cancelled("the request was cancelled"));
  if (now >= deadline_) Fail(DeadlineExceeded("the request's deadline passed"));
  paused = mailbox_->full();
  blocked = (masks_ != nullptr && masks_->busy()) || (expects_token_ && size() == max_size_);
}

void Generation::NoteScheduled(Clock::time_point now) {
  masks_ready_ = 0;
  if (!std::exchange(scheduled_, true)) observer_.OnFirstScheduled(Seconds(now - submitted_));
}

int Generation::RoomForDrafts() const {
  // Masks that are left from an earlier step were made for that step's drafts.
  if (finish_ || expects_token_ || (masks_ != nullptr && masks_->current())) return 0;
  return max_size_ - size() - 1 - static_cast<int>(drafts.size());
}

bool Generation::AddDraft(TokenId token) {
  if (RoomForDrafts() <= 0 || IsStop(token)) return false;
  drafts.push_back(token);
  return true;
}

void Generation::DraftClaims(int most) {
  const auto count =
      std::min<int64_t>({most, kMaxStepClaims, sampler_.DraftsWithin(kMaxClaimEditBytes)});
  const int64_t next = size() - first_claimed_;
  for (int64_t i = next; i < std::min(next + count, std::ssize(*claimed_)); ++i) {
    if (!AddDraft((*claimed_)[i])) return;
  }
}

bool Generation::StartMasks(MaskWorkers& workers) {
  if (masks_ == nullptr || finish_) return false;
  if (!masks_->current()) {
    masks_->Prepare(drafts, /*looks_ahead=*/!replays());
    workers.Post(tenant, masks_);
  }
  return true;
}

void Generation::CollectMasks(Clock::time_point deadline) {
  const TokenMasks::Progress progress = masks_->Collect(deadline);
  masks_ready_ = progress.masks;
  if (!progress.status.ok()) return Fail(progress.status);
  if (!progress.complete) return;
  finish_ = FinishReason::kStop;
  Update();
}

bool Generation::Samples(int index) const {
  return index + 1 < prompt_size || (index + 1 >= size() && !finish_);
}

bool Generation::IsStop(TokenId token) const {
  return std::ranges::binary_search(stop_tokens_, token);
}

SampleTask Generation::TaskAt(int index) {
  const bool scoring = index + 1 < prompt_size;
  const int depth = index + 1 - size();
  SampleTask task = scoring ? SampleTask{.given_token = tokens[index + 1]}
                            : sampler_.Task(std::span(drafts).first(depth));
  if (!scoring && depth < masks_ready_) task.allowed = masks_->Mask(depth);
  if (expects_token_) ++task.output_index;
  task.logprobs = scoring || logprobs_;
  task.top_tokens = top_logprobs_;
  return task;
}

bool Generation::CanRunAhead(int end) const {
  if (!drafts.empty()) return false;
  if (ended_) return true;
  if (pools() || (replays() && end >= size())) return false;
  return end < size() || (!finish_ && masks_ == nullptr && !sampler_.HasPenalties());
}

void Generation::ExpectToken(int task) {
  tokens.push_back(~task);
  expects_token_ = true;
}

void Generation::BeginResults() {
  if (std::exchange(expects_token_, false)) tokens.pop_back();
  sampled_ = 0;
  on_track_ = true;
}

void Generation::AcceptState(std::span<const float> state) {
  if (ended_ || !pooler_) return;
  if (!pooler_->Add(state)) return FailNotFinite(pooler_->next() - 1);
  if (pooler_->done()) news_.embedding = pooler_->Result();
  Update();
}

void Generation::Accept(int index, const SampleResult& result, Clock::time_point now) {
  // It was preempted while an earlier step with this token was in flight.
  if (index < first_output) return;
  const bool scoring = index + 1 < prompt_size;
  if (!scoring && (finish_ || (masks_ != nullptr && sampled_ >= masks_ready_))) on_track_ = false;
  if (ended_ || !on_track_) return;
  if (!result.finite) return FailNotFinite(index);
  if (scoring) {
    news_.prompt.push_back(Scored(result, top_logprobs_));
    next_scored_ = index + 2;
    return Update();
  }
  news_.tokens.push_back(Scored(result, top_logprobs_));
  NoteOutput(result.token);
  if (masks_ != nullptr) forced_ = masks_->ForcedAfter(sampled_, result.token);
  on_track_ = sampled_ < std::ssize(drafts) && drafts[sampled_] == result.token;
  ++sampled_;
  NotePromptDone();
  if (replays()) return Update();  // its times are not an answer's
  if (last_token_time_) {
    observer_.OnNextToken(Seconds(now - *last_token_time_));
  } else {
    observer_.OnFirstToken(Seconds(now - submitted_));
  }
  last_token_time_ = now;
  Update();
}

void Generation::NoteOutput(TokenId token) {
  tokens.push_back(token);
  sampler_.Count(token);
  if (masks_ != nullptr) masks_->Note(token);
  const int claim = size() - 1 - first_claimed_;
  const bool departs = claimed_ && (claim >= std::ssize(*claimed_) || (*claimed_)[claim] != token);
  if (IsStop(token) || departs) {
    finish_ = FinishReason::kStop;
  } else if (size() == max_size_) {
    finish_ = FinishReason::kLength;
  }
}

void Generation::NotePromptDone() {
  if (!std::exchange(prompt_done_, true)) observer_.OnPromptDone(prompt_size, num_reused);
}

void Generation::Update() {
  const bool scoring = next_scored_ < prompt_size;
  const bool pooling = pooler_ && !pooler_->done();
  first_output = pooling ? pooler_->next() : (scoring ? next_scored_ : size()) - 1;
  if (ended_ || !finish_ || scoring || pooling) return;
  if (scheduled_) NotePromptDone();
  ended_ = true;
  news_.end = *finish_;
}

void Generation::FailNotFinite(int index) {
  poisoned_ = true;
  Fail(Internal("the model's outputs after token {} are not finite; its weights may be damaged",
                index));
}

void Generation::Fail(Status error) {
  if (!std::exchange(ended_, true)) news_.end = std::move(error);
}

void Generation::Publish() {
  if (news_.prompt.empty() && news_.tokens.empty() && !news_.end) return;
  news_.cached_tokens = num_reused;
  news_.dropped_tokens =
      shift.DroppedAt(std::max(prompt_size - 1, size() - (expects_token_ ? 3 : 2)));
  if (news_.dropped_tokens > reported_dropped_) {
    observer_.OnContextShift(news_.dropped_tokens - reported_dropped_);
    reported_dropped_ = news_.dropped_tokens;
  }
  if (mailbox_->Post(std::exchange(news_, {})) && on_output_) on_output_();
}

}  // namespace ropewalk::engine
