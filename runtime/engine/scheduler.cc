#include "runtime/engine/scheduler.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace ropewalk::engine {
namespace {

bool ComesFirst(const Sequence* a, const Sequence* b) {
  return std::tuple(b->rank, b->priority, a->arrival) <
         std::tuple(a->rank, a->priority, b->arrival);
}

void Insert(std::vector<Sequence*>& queue, Sequence* sequence) {
  queue.insert(std::ranges::upper_bound(queue, sequence, ComesFirst), sequence);
}

auto Weakness(const Sequence* s) {
  return std::tuple(s->paused, -int64_t{s->rank}, s->share->running, -int64_t{s->priority},
                    s->arrival);
}

// Whether `running` has had its turn. The candidate waits twice as long for each turn that it has
// lost, so that two who each need the whole pool get further than computing their pages again.
bool HasHadItsTurn(const Sequence& running, const Sequence& candidate) {
  if (running.rank != candidate.rank) return false;
  const int64_t patience = int64_t{1} << std::min(candidate.turns_lost, 30);
  if (running.share == candidate.share) {
    return running.priority == candidate.priority &&
           running.turn_steps >= Scheduler::kTurnSteps * patience;
  }
  return candidate.share->running == 0 &&
         running.share->served - candidate.share->served >= Scheduler::kLeadTokens * patience;
}

bool GivesWayTo(const Sequence& running, const Sequence& candidate) {
  if (running.paused || HasHadItsTurn(running, candidate)) return true;
  if (running.rank != candidate.rank) return running.rank < candidate.rank;
  if (running.share == candidate.share) return running.priority < candidate.priority;
  // A lead of one would only pass to the other tenant.
  return running.share->running > candidate.share->running + 1;
}

// The weakest that gives way, or null.
Sequence* VictimFor(const Sequence& candidate, const std::vector<Sequence*>& running) {
  Sequence* victim = nullptr;
  for (Sequence* sequence : running) {
    if (!GivesWayTo(*sequence, candidate)) continue;
    if (victim == nullptr || Weakness(sequence) > Weakness(victim)) victim = sequence;
  }
  return victim;
}

bool TakesTokensBefore(const Sequence& running, const Sequence& candidate) {
  if (running.paused || running.waits_for_pages()) return false;
  if (running.rank != candidate.rank) return running.rank > candidate.rank;
  return running.share == candidate.share && running.priority >= candidate.priority;
}

}  // namespace

Scheduler::Scheduler(kv::KvCache& cache, int max_batch_tokens, int max_sequences)
    : cache_(cache), max_batch_tokens_(max_batch_tokens), max_sequences_(max_sequences) {}

void Scheduler::Add(Sequence& sequence) {
  sequence.arrival = clock_++;
  TenantShare& share = shares_[sequence.tenant];
  sequence.share = &share;
  if (share.open == 0) {
    // Idle time earns at most one lead.
    int64_t least = busy_tenants_ > 0 ? INT64_MAX : last_served_;
    for (const auto& [tenant, other] : shares_) {
      if (other.open > 0) least = std::min(least, other.served);
    }
    share.served = std::max(share.served, least - kLeadTokens);
    share.last_start = sequence.arrival;
    ++busy_tenants_;
  }
  ++share.open;
  Insert(waiting_, &sequence);
}

void Scheduler::Remove(Sequence& sequence) {
  if (std::erase(running_, &sequence) > 0) {
    --sequence.share->running;
  } else {
    std::erase(waiting_, &sequence);
  }
  if (--sequence.share->open == 0) {
    --busy_tenants_;
    last_served_ = sequence.share->served;
  }
  cache_.Release(sequence);
}

StepPlan& Scheduler::Plan(int stream_rows) {
  plan_.chunks.clear();
  plan_.preempted.clear();
  for (Sequence* sequence : running_) cache_.Reuse(*sequence);
  PreemptUntilRunningFit();
  AdmitWaiting();
  ChooseSequences();
  SpendBudget(stream_rows);
  return plan_;
}

int Scheduler::SparePages() const {
  int spare = cache_.pool().available();
  for (const Sequence* sequence : running_) {
    if (!sequence->paused) spare -= cache_.PagesMissing(*sequence);
  }
  return spare;
}

void Scheduler::Preempt(Sequence& victim) {
  std::erase(running_, &victim);
  --victim.share->running;
  cache_.Release(victim);
  Insert(waiting_, &victim);
  plan_.preempted.push_back(&victim);
}

void Scheduler::PreemptUntilRunningFit() {
  while ((spare_pages_ = SparePages()) < 0) Preempt(*std::ranges::max(running_, {}, Weakness));
}

// Each tenant's sequences start strictly in order, so that short prompts cannot starve a long one.
// Only a tenant that has been served less may pass one that is `stuck`.
Sequence* Scheduler::NextWaiting(const Sequence* stuck) const {
  const auto claim = [](const Sequence* s) {
    return std::pair(s->share->running, s->share->last_start);
  };
  Sequence* next = nullptr;
  for (Sequence* sequence : waiting_) {
    if (next != nullptr && (sequence->rank < next->rank || busy_tenants_ == 1)) break;
    if (stuck != nullptr && (sequence->rank < stuck->rank || busy_tenants_ == 1)) break;
    if (sequence->paused || (stuck != nullptr && sequence->share->served >= stuck->share->served))
      continue;
    if (next == nullptr || claim(sequence) < claim(next)) next = sequence;
  }
  return next;
}

// A sequence starts when there are pages for all its known tokens, so half a prompt is seldom lost.
bool Scheduler::MakeRoomFor(Sequence& candidate) {
  if (candidate.whole) {
    int tokens = candidate.gap();
    for (const Sequence* sequence : running_) tokens += sequence->gap();
    return tokens <= max_batch_tokens_ && running() < max_sequences_ &&
           cache_.PagesMissing(candidate) <= spare_pages_;
  }
  int64_t work_ahead = 0;
  for (const Sequence* sequence : running_) {
    if (TakesTokensBefore(*sequence, candidate)) work_ahead += sequence->gap();
  }
  if (work_ahead >= max_batch_tokens_) return false;
  if (running() >= max_sequences_ && VictimFor(candidate, running_) == nullptr) return false;

  int short_by = cache_.PagesMissing(candidate) - spare_pages_;
  if (short_by > 0) short_by -= cache_.PagesSharable(candidate);
  std::vector<Sequence*> staying = running_;
  std::vector<Sequence*> victims;
  const auto fits = [&] {
    return staying.empty() || (short_by <= 0 && std::ssize(staying) < max_sequences_);
  };
  while (Sequence* victim = fits() ? nullptr : VictimFor(candidate, staying)) {
    victims.push_back(victim);
    std::erase(staying, victim);
    --victim->share->running;
    short_by -=
        cache_.PagesHeldAlone(*victim) + (victim->paused ? 0 : cache_.PagesMissing(*victim));
  }
  for (Sequence* victim : victims) ++victim->share->running;
  if (!fits()) return false;
  for (Sequence* victim : victims) {
    if (victim->share == candidate.share && HasHadItsTurn(*victim, candidate))
      victim->arrival = clock_++;
    victim->turns_lost += HasHadItsTurn(*victim, candidate) ? 1 : 0;
    Preempt(*victim);
  }
  return true;
}

void Scheduler::AdmitWaiting() {
  const Sequence* stuck = nullptr;
  while (Sequence* candidate = NextWaiting(stuck)) {
    if (!MakeRoomFor(*candidate)) {
      stuck = candidate;
      continue;
    }
    candidate->turn_steps = 0;
    std::erase(waiting_, candidate);
    Insert(running_, candidate);
    ++candidate->share->running;
    candidate->share->last_start = clock_++;
    cache_.Reuse(*candidate);
    // Pages that it shares with a victim were counted twice, so it may not fit after all.
    const bool crowded = SparePages() < 0;
    PreemptUntilRunningFit();
    if (crowded) return;
  }
}

// Of the sequences that need the same page next, one computes it and the rest then find it cached.
void Scheduler::ChooseSequences() {
  std::vector<kv::store::PageKey> underway;
  for (Sequence* sequence : running_) {
    if (sequence->paused || sequence->blocked || sequence->waits_for_pages()) continue;
    if (const std::optional<kv::store::PageKey> page = cache_.NextPage(*sequence)) {
      if (std::ranges::find(underway, *page) == underway.end()) {
        underway.push_back(*page);
      } else if (kv::KvCache::CanSkipNextPage(*sequence)) {
        continue;
      }
    }
    plan_.chunks.push_back({sequence, sequence->num_computed, 0});
    sequence->share->step_tokens = 0;
    ++sequence->turn_steps;
  }
}

void Scheduler::SpendBudget(int stream_rows) {
  spare_tokens_ = max_batch_tokens_;
  // Everyone gets a token before anyone gets two, so that no prompt shuts out a stream.
  std::vector<StepPlan::Chunk*> hungry;
  for (StepPlan::Chunk& chunk : plan_.chunks) {
    Extend(chunk, chunk.sequence->whole ? chunk.sequence->gap() : 1);
    if (chunk.sequence->gap() > chunk.tokens) hungry.push_back(&chunk);
  }
  const auto rows = static_cast<int>(plan_.chunks.size());
  const int streams = rows - static_cast<int>(hungry.size());
  int prompt_tokens = streams == 0
                          ? spare_tokens_
                          : std::max({stream_rows - rows, streams / 2, kLeastPromptTokens});
  while (spare_tokens_ > 0 && prompt_tokens > 0 && !hungry.empty()) {
    const auto next = std::ranges::min_element(hungry, {}, [](const StepPlan::Chunk* chunk) {
      return std::pair(-int64_t{chunk->sequence->rank}, chunk->sequence->share->step_tokens);
    });
    StepPlan::Chunk& chunk = **next;
    const int before = chunk.tokens;
    Extend(chunk, std::min({kPageTokens, chunk.sequence->gap() - before, prompt_tokens}));
    prompt_tokens -= chunk.tokens - before;
    if (chunk.tokens == before) hungry.erase(next);
  }
}

void Scheduler::FinishPlan() {
  // Every running sequence has pages set aside for the state that it must write.
  spare_pages_ = std::max(spare_pages_, 0);
  for (const StepPlan::Chunk& chunk : plan_.chunks) {
    Sequence& sequence = *chunk.sequence;
    const int sure = sequence.size() - (sequence.may_repeat_last ? 1 : 0);
    cache_.PlanStates(sequence, chunk.first, chunk.end(), sure, spare_pages_);
  }
}

void Scheduler::Extend(StepPlan::Chunk& chunk, int tokens) {
  Sequence& sequence = *chunk.sequence;
  // A long chunk's windowed groups may borrow what the sequence's other groups will need later.
  const int allowed = spare_pages_ + cache_.PagesMissing(sequence);
  const int for_keys = allowed - cache_.StatePagesMissing(sequence);
  const int available = cache_.pool().available();
  const int end =
      cache_.Grow(sequence, chunk.end() + std::min(tokens, spare_tokens_), std::max(for_keys, 0));
  const int taken = available - cache_.pool().available();
  spare_pages_ = allowed - taken - cache_.PagesMissing(sequence);
  const int added = end - chunk.end();
  chunk.tokens += added;
  spare_tokens_ -= added;
  sequence.share->step_tokens += added;
  sequence.share->served += added;
}

}  // namespace ropewalk::engine
