// Decides what each step computes. There is no prefill or decode phase: a sequence has tokens known
// and tokens computed, and a step spends its budget on the gaps.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/engine/batch.h"

namespace ropewalk::engine {

// Prompts get this many tokens of a step however slow it is.
inline constexpr int kLeastPromptTokens = 8;

struct StepPlan {
  // A run of a sequence's tokens, and perhaps its drafts, whose pages are ready for them.
  struct Chunk {
    Sequence* sequence;
    int first;
    int tokens;

    int end() const { return first + tokens; }
  };
  std::vector<Chunk> chunks;
  std::vector<Sequence*> preempted;

  int rows() const {
    int rows = 0;
    for (const Chunk& chunk : chunks) rows += chunk.tokens;
    return rows;
  }
};

// What one tenant has. Within a rank, places and tokens go to the tenant that has fewest.
struct TenantShare {
  int open = 0;
  int running = 0;
  uint64_t last_start = 0;  // breaks ties, so that tenants take turns
  int step_tokens = 0;
  int64_t served = 0;  // tokens computed for it; only the differences between tenants mean anything
};

class Scheduler {
 public:
  // A sequence that has run this many steps gives way to a waiting one of its tenant and priority.
  static constexpr int kTurnSteps = 1024;
  // A tenant that is this many tokens ahead gives way to one with nothing running.
  static constexpr int kLeadTokens = 256;

  // Any one sequence must fit in the cache, and max_sequences be at most max_batch_tokens.
  Scheduler(kv::KvCache& cache, int max_batch_tokens, int max_sequences);

  // A sequence stays at its address until it is removed. Whenever Plan is called, it has a gap.
  void Add(Sequence& sequence);
  void Remove(Sequence& sequence);

  // The plan is empty only if every sequence is paused, blocked or waits for pages, or waits behind
  // such a one. It is valid until the next call. The caller then advances the cache. In a step that
  // a stream waits for, prompts stop at `stream_rows` rows in all, but always get a share.
  StepPlan& Plan(int stream_rows = std::numeric_limits<int>::max());
  // Lengthens a chunk of the plan by as many of `tokens` as spare budget and pages allow.
  void Extend(StepPlan::Chunk& chunk, int tokens);
  // Comes after the last Extend, and before the step.
  void FinishPlan();

  int running() const { return static_cast<int>(running_.size()); }
  int waiting() const { return static_cast<int>(waiting_.size()); }

 private:
  // Pages that no running sequence holds or will need for its known tokens. It may be negative.
  int SparePages() const;
  void PreemptUntilRunningFit();
  void AdmitWaiting();
  Sequence* NextWaiting(const Sequence* stuck) const;
  bool MakeRoomFor(Sequence& candidate);
  void ChooseSequences();
  void SpendBudget(int stream_rows);
  // Frees the sequence's pages. What is evicted before it runs again will be computed again.
  void Preempt(Sequence& victim);

  kv::KvCache& cache_;
  int max_batch_tokens_;
  int max_sequences_;
  uint64_t clock_ = 0;
  // Both by falling rank and priority, then by arrival.
  std::vector<Sequence*> running_;
  std::vector<Sequence*> waiting_;
  // Idle tenants stay, or one could lose its lead by pausing between requests.
  std::map<std::string, TenantShare> shares_;
  int busy_tenants_ = 0;
  int64_t last_served_ = 0;  // of the tenant that last fell idle
  StepPlan plan_;
  int spare_tokens_ = 0;
  int spare_pages_ = 0;
};

// Sizes the steps that open streams have to wait for. It goes by the clock, which changes no
// output, since a prompt gives the same bits however it is cut.
class Pacer {
 public:
  static constexpr int kUnlimited = std::numeric_limits<int>::max();

  // A target of 0 sets no limit. Without one, a quicker model gets shorter steps.
  explicit Pacer(std::optional<int> target_ms) : target_ms_(target_ms) {}

  // How many rows a step can hold and end in time.
  int rows() const { return target_ms_ == 0 ? kUnlimited : static_cast<int>(rows_); }

  void Observe(int rows, double seconds) {
    seconds = std::max(seconds, 1e-9);
    quickest_seconds_ = std::min(quickest_seconds_, seconds);
    const double limit = std::max(TargetSeconds(), kWeightReads * quickest_seconds_);
    // Part of a step's cost is fixed, so a quick step shows only that at least this many fit.
    const double fitting = std::min(rows * limit / seconds, kMostRows);
    rows_ = seconds < limit ? std::max(rows_, fitting) : fitting;
  }

 private:
  // The quickest step is about one reading of the weights. Steps that are not several times as
  // long would leave the multipliers waiting for memory.
  static constexpr double kWeightReads = 3;
  static constexpr double kMostRows = 1 << 20;

  double TargetSeconds() const {
    if (target_ms_) return *target_ms_ / 1000.0;
    // A reader does not notice the shorter pause, and does notice more than the longer one.
    return std::clamp(2 * kWeightReads * quickest_seconds_, 0.025, 0.1);
  }

  std::optional<int> target_ms_;
  double quickest_seconds_ = std::numeric_limits<double>::infinity();
  double rows_ = 0;
};

}  // namespace ropewalk::engine
