// Cuts a step's attention into pieces for warps. It is made once, and serves every layer.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cuda/model/ops.h"

namespace ropewalk::kernels::cuda {

struct AttentionPlan {
  // `group` is the number of query heads for each KV head. A sequence is split by segment only
  // while its states fit in `state_floats`, which changes no bits.
  void Make(const Step& step, int group, int window, int64_t state_floats);

  // Both are padded with empty pieces to a power of two, so that a graph outlasts a few segments.
  std::vector<model::AttentionWork> work;
  std::vector<model::AttentionWork> folds;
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
