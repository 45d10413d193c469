#include "kernels/cuda/attention_plan.h"

#include <algorithm>
#include <bit>

namespace ropewalk::kernels::cuda {
namespace {

// A run that has fewer blocks than this would leave much of a large GPU idle.
constexpr int kEnoughBlocks = 128;

}  // namespace

void AttentionPlan::Make(const Step& step, int group, int window, int64_t state_floats) {
  work.clear();
  launches.clear();
  rounds_ = 0;
  splits_all_ = true;
  const KvLayout& layout = step.kv.layout;
  const int block_queries = model::AttentionWarps(layout.stored_head_dim()) * model::kTileQueries;
  query_floats_ = int64_t{layout.kv_heads} * model::StateFloats(layout.head_dim);
  total_floats_ = block_queries * query_floats_;
  state_floats_ = state_floats;
  next_state_ = 2 * total_floats_;
  int table = 0;
  for (const StepSequence& sequence : step.sequences) {
    const int queries = sequence.tokens * group;
    const int pieces = DivideUp(queries, block_queries);
    const bool splits = state_floats >= 3 * total_floats_ &&
                        (pieces == 1 || pieces * layout.kv_heads < kEnoughBlocks);
    splits_all_ &= splits;
    const model::RunPlace run = PlaceOf(step, sequence, table);
    const Sight sight = {run.kept, run.dropped, window, run.run_end};
    // The last queries see the most keys, so they start first.
    for (int first = (pieces - 1) * block_queries; first >= 0; first -= block_queries) {
      const int count = std::min(block_queries, queries - first);
      const int recent_start =
          sight.Recent(sequence.offset + first / group).begin / kSegmentTokens * kSegmentTokens;
      const int end = sight.Recent(sequence.offset + (first + count - 1) / group).end;
      const int segments =
          DivideUp(run.kept, kSegmentTokens) + DivideUp(end - recent_start, kSegmentTokens);
      const model::AttentionWork piece = {sequence.first_row, sequence.offset, run, first, count, 0,
                                          segments,           recent_start,    -1,  -1,    -1};
      std::vector<model::AttentionWork>& list = queries <= model::kTileQueries ? narrow_ : wide_;
      if (splits) {
        Split(piece, list);
      } else {
        list.push_back(piece);
      }
    }
    table += PagesOf(sequence);
  }
  CloseRound();
}

void AttentionPlan::Split(model::AttentionWork piece, std::vector<model::AttentionWork>& list) {
  const int64_t floats = piece.queries * query_floats_;
  for (const int segments = piece.end_segment; piece.first_segment < segments;) {
    if (next_state_ + floats > state_floats_) CloseRound();
    const int64_t room = (state_floats_ - next_state_) / floats;
    piece.end_segment =
        static_cast<int32_t>(std::min<int64_t>(segments, piece.first_segment + room));
    piece.states = static_cast<int32_t>(next_state_);
    piece.total_from = piece.total_to;
    // The round may also read a total, which an earlier piece left in the other place.
    const int64_t place = rounds_ % 2 * total_floats_;
    piece.total_to = piece.end_segment < segments ? static_cast<int32_t>(place) : -1;
    folds_.push_back(piece);
    for (; piece.first_segment < piece.end_segment; ++piece.first_segment, next_state_ += floats) {
      model::AttentionWork& part = list.emplace_back(piece);
      part.end_segment = part.first_segment + 1;
      part.states = static_cast<int32_t>(next_state_);
    }
  }
}

void AttentionPlan::CloseRound() {
  for (std::vector<model::AttentionWork>* list : {&wide_, &narrow_, &folds_}) {
    if (list->empty()) continue;
    const int queries = std::ranges::max(*list, {}, &model::AttentionWork::queries).queries;
    list->resize(std::bit_ceil(std::max<size_t>(list->size(), list == &folds_ ? 1 : 4)));
    launches.push_back(
        {list == &folds_, static_cast<int>(work.size()), static_cast<int>(list->size()), queries});
    work.insert(work.end(), list->begin(), list->end());
    list->clear();
  }
  next_state_ = 2 * total_floats_;
  ++rounds_;
}

}  // namespace ropewalk::kernels::cuda
