// Decides what each step computes. There is no prefill or decode phase: a sequence has tokens known
// and tokens computed, and a step spends its budget on the gaps.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/engine/request.h"
#include "runtime/kv/page_pool.h"

namespace ropewalk {

struct Sequence {
  std::vector<TokenId> tokens;
  // How many of them have their keys and values in `pages`.
  int num_computed = 0;
  int priority = 0;
  // Its reader is behind. It gets no work, and is the first to lose its pages.
  bool paused = false;

  // The scheduler's own.
  uint64_t arrival = 0;
  PageTables pages;

  int size() const { return static_cast<int>(tokens.size()); }
  int gap() const { return size() - num_computed; }
};

struct StepPlan {
  // The next `tokens` uncomputed tokens of a sequence, whose pages are ready for them.
  struct Chunk {
    Sequence* sequence;
    int tokens;
  };
  std::vector<Chunk> chunks;
  int preemptions = 0;
};

class Scheduler {
 public:
  // Any one sequence must fit in the pool, and max_sequences be at most max_batch_tokens.
  Scheduler(PagePool pool, int max_batch_tokens, int max_sequences);

  // A sequence stays at its address until it is removed. Whenever Plan is called, it has a gap.
  void Add(Sequence& sequence);
  void Remove(Sequence& sequence);

  // The plan is empty only if every sequence is paused. It is valid until the next call. The caller
  // advances num_computed.
  const StepPlan& Plan();

  int running() const { return static_cast<int>(running_.size()); }
  int waiting() const { return static_cast<int>(waiting_.size()); }
  const PagePool& pool() const { return pool_; }

 private:
  void GrowRunning();
  void AdmitWaiting();
  bool MakeRoomFor(const Sequence& candidate);
  void SpendBudget();
  // Frees the pages of the sequence with the weakest claim, which will be computed again.
  void PreemptOne();

  PagePool pool_;
  int max_batch_tokens_;
  int max_sequences_;
  uint64_t arrivals_ = 0;
  // Both by falling priority, then by arrival.
  std::vector<Sequence*> running_;
  std::vector<Sequence*> waiting_;
  StepPlan plan_;
};

}  // namespace ropewalk
