#include "runtime/engine/scheduler.h"

#include <algorithm>
#include <utility>

namespace ropewalk {
namespace {

bool ComesFirst(const Sequence* a, const Sequence* b) {
  return a->priority != b->priority ? a->priority > b->priority : a->arrival < b->arrival;
}

void Insert(std::vector<Sequence*>& queue, Sequence* sequence) {
  queue.insert(std::ranges::upper_bound(queue, sequence, ComesFirst), sequence);
}

bool GivesWayTo(const Sequence& running, const Sequence& candidate) {
  return running.paused || running.priority < candidate.priority;
}

}  // namespace

Scheduler::Scheduler(PagePool pool, int max_batch_tokens, int max_sequences)
    : pool_(std::move(pool)), max_batch_tokens_(max_batch_tokens), max_sequences_(max_sequences) {}

void Scheduler::Add(Sequence& sequence) {
  sequence.arrival = arrivals_++;
  Insert(waiting_, &sequence);
}

void Scheduler::Remove(Sequence& sequence) {
  if (std::erase(running_, &sequence) == 0) std::erase(waiting_, &sequence);
  pool_.Release(sequence.pages);
}

const StepPlan& Scheduler::Plan() {
  plan_.chunks.clear();
  plan_.preemptions = 0;
  GrowRunning();
  AdmitWaiting();
  SpendBudget();
  return plan_;
}

void Scheduler::PreemptOne() {
  const auto paused = std::find_if(running_.rbegin(), running_.rend(),
                                   [](const Sequence* sequence) { return sequence->paused; });
  Sequence* victim = paused != running_.rend() ? *paused : running_.back();
  std::erase(running_, victim);
  pool_.Release(victim->pages);
  victim->num_computed = 0;
  Insert(waiting_, victim);
  ++plan_.preemptions;
}

void Scheduler::GrowRunning() {
  const auto missing = [&] {
    int pages = 0;
    for (const Sequence* sequence : running_) {
      if (!sequence->paused) pages += pool_.PagesMissing(sequence->pages, sequence->size());
    }
    return pages;
  };
  while (missing() > pool_.free_pages()) PreemptOne();
  for (Sequence* sequence : running_) {
    if (!sequence->paused) pool_.Grow(sequence->pages, sequence->size());
  }
}

// A sequence gets pages for all its known tokens at once, so that half a prompt is seldom wasted.
bool Scheduler::MakeRoomFor(const Sequence& candidate) {
  const int needed = pool_.PagesMissing(candidate.pages, candidate.size());
  int pages = pool_.free_pages();
  int staying = 0;
  int64_t work_ahead = 0;
  for (const Sequence* sequence : running_) {
    if (GivesWayTo(*sequence, candidate)) {
      pages += PagePool::PagesHeld(sequence->pages);
    } else {
      ++staying;
      work_ahead += sequence->gap();
    }
  }
  if (pages < needed || staying >= max_sequences_ || work_ahead >= max_batch_tokens_) return false;
  while (pool_.free_pages() < needed || running() >= max_sequences_) PreemptOne();
  return true;
}

void Scheduler::AdmitWaiting() {
  while (true) {
    // Strictly in order, so that short prompts cannot starve a long one.
    const auto next = std::ranges::find(waiting_, false, &Sequence::paused);
    if (next == waiting_.end()) return;
    Sequence* candidate = *next;
    if (!MakeRoomFor(*candidate)) return;
    std::erase(waiting_, candidate);
    pool_.Grow(candidate->pages, candidate->size());
    Insert(running_, candidate);
  }
}

void Scheduler::SpendBudget() {
  // Everyone gets a token before anyone gets two, so that no prompt shuts out a stream.
  int spare = max_batch_tokens_ - std::ranges::count(running_, false, &Sequence::paused);
  for (Sequence* sequence : running_) {
    if (sequence->paused) continue;
    const int extra = std::min(sequence->gap() - 1, spare);
    spare -= extra;
    plan_.chunks.push_back({sequence, 1 + extra});
  }
}

}  // namespace ropewalk
