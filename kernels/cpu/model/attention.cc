// Paged attention: takes a task's queries through their segments, a tile at a time.
#include <algorithm>
#include <cfloat>

#include "kernels/cpu/model/attention_tile.h"
#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

template <DType kType, int kQueries>
HWY_NOINLINE void AddSegment(const HeadPages<kType>& pages, int start, int head_dim,
                             const Query<kType>* queries, SoftmaxStates totals) {
  AttentionTile<kType, kQueries>(pages, start, head_dim, queries, totals).AddToTotals();
}

HWY_INLINE float* HeadIn(Rows x, const AttentionTask& task, int r) {
  return x[task.sequence->first_row + task.TokenOf(r)] +
         task.HeadOf(r) * task.step->kv.layout.head_dim;
}

template <DType kType>
HWY_INLINE void ReadQueries(const AttentionTask& task, Rows q, bool kept, Query<kType>* queries) {
  const int head_dim = task.step->kv.layout.head_dim;
  const float factor = ScoreFactor(head_dim);
  const Sight sight = task.sight();
  for (int r = 0; r < task.rows; ++r) {
    Query<kType>& query = queries[r];
    const int position = task.sequence->offset + task.TokenOf(r);
    query.keys = kept ? sight.Kept(position) : sight.Recent(position);
    if constexpr (kType == DType::kF32) {
      std::copy_n(HeadIn(q, task, r), head_dim, query.codes);
      query.scale = factor;
    } else {
      query.scale = ToWideCodes({HeadIn(q, task, r), head_dim}, query.codes) * factor;
    }
  }
}

template <DType kType>
HWY_NOINLINE void AddSpan(const AttentionTask& task, Rows q, bool kept, SoftmaxStates totals) {
  Query<kType> queries[AttentionTask::kMaxRows];
  ReadQueries(task, q, kept, queries);
  const HeadPages<kType> pages(task.step->kv, *task.sequence, task.slot, task.kv_head);
  const int head_dim = task.step->kv.layout.head_dim;
  // A window may have left the kept span behind for the later queries.
  int rows = task.rows;
  while (rows > 0 && queries[rows - 1].keys.empty()) --rows;
  if (rows == 0) return;
  int first = 0;
  int end = 0;
  for (int start = queries[0].keys.begin / kSegmentTokens * kSegmentTokens;
       start < queries[rows - 1].keys.end; start += kSegmentTokens) {
    while (queries[first].keys.end <= start) ++first;
    while (end < rows && queries[end].keys.begin < start + kSegmentTokens) ++end;
    if (task.states.first != nullptr) {
      const int segment = task.SegmentAt(start, kept);
      if (segment < task.first_segment || segment >= task.end_segment) continue;
      totals = task.states.From(segment * task.rows);
    }
    // Tiles of even size: eight queries are two fours, not a six and a two.
    const int tile = DivideUp(end - first, DivideUp(end - first, kTileQueries));
    for (int r = first; r < end; r += tile) {
      WithConstant<kTileQueries>(HWY_MIN(tile, end - r), [&](auto count) RW_INLINE_LAMBDA {
        AddSegment<kType, count>(pages, start, head_dim, queries + r, totals.From(r));
      });
    }
  }
}

HWY_INLINE void Clear(SoftmaxStates states, int count) {
  std::fill_n(states.first, count * states.stride, 0.0F);
  for (int r = 0; r < count; ++r) states.max(r) = -FLT_MAX;
}

// Each row's running total. A sink is its first score, and has no value.
class Totals {
 public:
  HWY_INLINE explicit Totals(const AttentionTask& task)
      : task_(task),
        states_{floats_, SoftmaxStates::Stride(task.step->kv.layout.stored_head_dim())} {
    Clear(states_, task.rows);
    for (int r = 0; r < task.rows && task.sinks != nullptr; ++r) {
      states_.max(r) = task.sinks[task.HeadOf(r)] * kLog2E;
      states_.sum(r) = 1;
    }
  }

  SoftmaxStates states() const { return states_; }

  HWY_INLINE void Add(int r, SoftmaxStates segment) const {
    const Folding folding(hn::Set(kF32, states_.max(r)), hn::Set(kF32, segment.max(r)));
    const auto mix = [&](Floats total, Floats more)
                         RW_INLINE_LAMBDA { return Mix(total, folding.keep, more, folding.take); };
    states_.max(r) = hn::GetLane(folding.max);
    states_.sum(r) = hn::GetLane(mix(hn::Set(kF32, states_.sum(r)), hn::Set(kF32, segment.sum(r))));
    float* total = states_.weighted(r);
    for (int i = 0; i < task_.step->kv.layout.head_dim; i += kLanes) {
      hn::Store(mix(hn::Load(kF32, total + i), hn::Load(kF32, segment.weighted(r) + i)), kF32,
                total + i);
    }
  }

  HWY_INLINE void Finish(Rows out) const {
    const int head_dim = task_.step->kv.layout.head_dim;
    for (int r = 0; r < task_.rows; ++r) {
      const float inverse = 1 / states_.sum(r);
      const float* total = states_.weighted(r);
      float* head = HeadIn(out, task_, r);
      // Adding 0 makes the two zeros one.
      for (int i = 0; i < head_dim; ++i) head[i] = total[i] * inverse + 0.0F;
    }
  }

 private:
  alignas(64) float floats_[AttentionTask::kMaxRows * SoftmaxStates::Stride(kMaxHeadDim)];
  const AttentionTask& task_;
  SoftmaxStates states_;
};

HWY_INLINE void AddSpans(const AttentionTask& task, Rows q, Rows kept_q, SoftmaxStates totals) {
  WithKvType(task.step->kv.layout.type, [&](auto type) RW_INLINE_LAMBDA {
    if (task.sight().kept > 0) AddSpan<type>(task, kept_q, /*kept=*/true, totals);
    AddSpan<type>(task, q, /*kept=*/false, totals);
  });
}

}  // namespace

void Attend(const AttentionTask& task, Rows q, Rows kept_q, Rows out) {
  if (task.states.first != nullptr) {
    Clear(task.states.From(task.first_segment * task.rows),
          (task.end_segment - task.first_segment) * task.rows);
    return AddSpans(task, q, kept_q, {});
  }
  const Totals totals(task);
  AddSpans(task, q, kept_q, totals.states());
  totals.Finish(out);
}

void FoldSegments(const AttentionTask& task, Rows out) {
  const Totals totals(task);
  for (int segment = 0; segment < task.end_segment; ++segment) {
    for (int r = 0; r < task.rows; ++r) totals.Add(r, task.states.From(segment * task.rows));
  }
  totals.Finish(out);
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
