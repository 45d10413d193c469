#include "kernels/cuda/attention_plan.h"

#include <algorithm>
#include <bit>

namespace ropewalk::kernels::cuda {

void AttentionPlan::Make(const Step& step, int group, int window, int64_t state_floats) {
  work.clear();
  folds.clear();
  int table = 0;
  int64_t states = 0;
  for (const StepSequence& sequence : step.sequences) {
    const int queries = sequence.tokens * group;
    const model::RunPlace run = PlaceOf(step, sequence, table);
    const Sight sight = {run.kept, run.dropped, window, run.run_end};
    // The last queries see the most keys, so they start first.
    for (int first = RoundUp(queries, model::kTileQueries) - model::kTileQueries; first >= 0;
         first -= model::kTileQueries) {
      const int count = std::min(model::kTileQueries, queries - first);
      const int recent_start = sight.Recent(sequence.offset + first / group).begin /
                               model::kSegmentTokens * model::kSegmentTokens;
      const int end = sight.Recent(sequence.offset + (first + count - 1) / group).end;
      const int segments = DivideUp(run.kept, model::kSegmentTokens) +
                           DivideUp(end - recent_start, model::kSegmentTokens);
      model::AttentionWork piece = {sequence.first_row, sequence.offset, run, first, count, 0,
                                    segments,           recent_start,    -1};
      const int64_t needed = segments * model::SegmentStateFloats(step.kv.layout, count);
      if (queries > model::kTileQueries || states + needed > state_floats) {
        work.push_back(piece);
        continue;
      }
      piece.states = static_cast<int32_t>(states);
      states += needed;
      folds.push_back(piece);
      for (; piece.first_segment < segments; ++piece.first_segment) {
        piece.end_segment = piece.first_segment + 1;
        work.push_back(piece);
      }
    }
    table += PagesOf(sequence);
  }
  work.resize(std::bit_ceil(std::max<size_t>(work.size(), model::kAttentionWarps)));
  if (!folds.empty()) folds.resize(std::bit_ceil(folds.size()));
}

}  // namespace ropewalk::kernels::cuda
