// Cuts a step's attention into pieces for blocks. It is made once, and serves every layer.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cuda/model/ops.h"

namespace ropewalk::kernels::cuda {

class AttentionPlan {
 public:
  // Some of the work, for model::Attend or model::FoldSegments.
  struct Launch {
    bool folds;
    int first, count, queries;
  };

  // `group` is the number of query heads for each KV head. A short run is split by segment, in as
  // many rounds as it takes for the states to fit in `state_floats`. That changes no bits.
  void Make(const Step& step, int group, int window, int64_t state_floats);

  // Each launch is padded with empty pieces to a power of two, so that a graph outlasts a few
  // segments.
  std::vector<model::AttentionWork> work;
  std::vector<Launch> launches;

  // Whether one launch of folds finishes every query.
  bool folds_all_at_once() const { return rounds_ == 1 && splits_all_; }

 private:
  void Split(model::AttentionWork piece, std::vector<model::AttentionWork>& list);
  void CloseRound();

  // Of this round: blocks of one warp, blocks of several, and the folds.
  std::vector<model::AttentionWork> narrow_, wide_, folds_;
  int64_t rounds_ = 0;
  bool splits_all_ = true;
  // The states start with room for two totals, which a piece carries from round to round.
  int64_t query_floats_ = 0;
  int64_t total_floats_ = 0;
  int64_t state_floats_ = 0;
  int64_t next_state_ = 0;
};

// Entries in a run's table on the device.
inline int PagesOf(const StepSequence& run) {
  return DivideUp(run.offset + run.tokens - run.dropped, kPageTokens);
}

inline model::RunPlace PlaceOf(const Step& step, const StepSequence& run, int table) {
  const Sight sight = Sight::Of(step, run, 0);
  return {table, sight.kept, sight.dropped, sight.run_end};
}

}  // namespace ropewalk::kernels::cuda
