// A sequence, and the input of one forward pass over parts of several.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/engine/request.h"
#include "runtime/kv/kv_cache.h"
#include "runtime/nn/pass.h"

namespace ropewalk::engine {

using SequenceId = uint64_t;

struct Sequence : kv::KvSequence {
  SequenceId id = 0;
  // Guesses at the tokens that follow, which are computed with the last known one.
  std::vector<TokenId> drafts;
  int rank = 0;      // a higher one goes first, whoever's it is
  int priority = 0;  // within a rank and a tenant
  std::string tenant;
  // Its reader is behind. It gets no work, and is the first to lose its pages.
  bool paused = false;
  // It waits briefly for another thread. It gets no work, but keeps its place.
  bool blocked = false;
  // Its last token may have to be computed again, if the mask for what follows comes late.
  bool may_repeat_last = false;
  // Its tokens are computed in one step, or not at all. Then so are all other sequences'.
  bool whole = false;
  int second_text = INT_MAX;  // tokens from here on are of the second type

  // The scheduler's own.
  uint64_t arrival = 0;
  int64_t turn_steps = 0;  // since it last started
  int turns_lost = 0;
  struct TenantShare* share = nullptr;

  TokenId At(int index) const { return index < size() ? tokens[index] : drafts[index - size()]; }
};

// A value: it points to nothing, so the sequences may change or end while it runs.
struct Batch {
  // A StepSequence, with indexes in place of its pointers.
  struct Run {
    StepSequence place;
    int first_table = 0;  // in `tables`, which has one for each group
    int first_state = 0;
    int states = 0;
  };
  // A StateRun, with indexes into `pages`.
  struct State {
    int tokens = 0;
    int from = -1;
    int to = 0;
  };

  // Adds a row for each token from `first` up to `end`, whose pages are ready for them.
  void Add(const Sequence& sequence, int first, int end);
  int rows() const { return static_cast<int>(token_ids.size()); }

  // These three are a Step's.
  std::vector<int32_t> token_ids;
  std::vector<int32_t> positions;
  std::vector<int32_t> output_rows;
  // And these two a Pass's.
  std::vector<int32_t> token_types;
  std::vector<nn::GivenRows> given;

  std::vector<Run> runs;
  std::vector<int> tables;  // where each starts in `pages`
  std::vector<State> states;
  std::vector<PageId> pages;
};

// A batch as the kernels take it. It is valid while the batch and this are unchanged.
class StepMaker {
 public:
  Step Of(const Batch& batch, const KvView& kv);

 private:
  std::vector<StepSequence> runs_;
  std::vector<const PageId*> tables_;
  std::vector<StateRun> states_;
};

}  // namespace ropewalk::engine
