// Paged attention. Positions are cut into fixed segments; each starts from an empty softmax state,
// and they are folded left to right. So a query gets the same bits alone as among many.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/cpu/model/kv_pages.h"
#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kSegmentTokens = kAttentionSegment;
// Queries that share each load of a key or value.
constexpr int kTileQueries = kRegisters == 16 ? 6 : 8;
constexpr float kLowest = -std::numeric_limits<float>::infinity();

// One query's reading of one span.
struct Query {
  const float* q;
  KeySpan keys;
};

using Scores = float[kSegmentTokens];

// Few queries take more vectors at once, to keep the multipliers busy.
constexpr int TileVectors(int queries) { return queries <= 3 ? 4 : 2; }

template <DType kType, int kQueries>
HWY_INLINE void ScorePage(const HeadPages<kType>& pages, int page, int head_dim,
                          const Query* queries, Scores* scores, int first_slot) {
  const Stored<kType>* keys = pages.Keys(page);
  const Stored<kType>* values = pages.Values(page);
  const Stored<kType>* later_keys = pages.KeysAhead(page + 2);
  constexpr int kVectors = HWY_MIN(TileVectors(kQueries), kPageTokens / kLanes);
  for (int slot = 0; slot < kPageTokens; slot += kVectors * kLanes) {
    Floats dots[kQueries][kVectors];
    RW_UNROLL
    for (int r = 0; r < kQueries; ++r) {
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) dots[r][v] = hn::Zero(kF32);
    }
    Floats scales[kVectors];
    for (int64_t i = 0; i < head_dim; ++i) {
      if (kType == DType::kQ8_0 && i % 32 == 0) {
        RW_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          scales[v] =
              LoadAs<DType::kF16>(pages.KeyScales(page) + i / 32 * kPageTokens + slot + v * kLanes);
        }
      }
      // Both take as many bytes as these keys, and are needed soon.
      PrefetchFar(values + i * kPageTokens + slot);
      PrefetchFar(later_keys + i * kPageTokens + slot);
      Floats loaded[kVectors];
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        loaded[v] = LoadAs<kType>(keys + i * kPageTokens + slot + v * kLanes);
        if constexpr (kType == DType::kQ8_0) loaded[v] = hn::Mul(loaded[v], scales[v]);
      }
      RW_UNROLL
      for (int r = 0; r < kQueries; ++r) {
        const Floats q = hn::Set(kF32, queries[r].q[i]);
        RW_UNROLL
        for (int v = 0; v < kVectors; ++v) dots[r][v] = hn::MulAdd(q, loaded[v], dots[r][v]);
      }
    }
    RW_UNROLL
    for (int r = 0; r < kQueries; ++r) {
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        hn::Store(dots[r][v], kF32, scores[r] + first_slot + slot + v * kLanes);
      }
    }
  }
}

// Turns the scores of the slots that are seen into weights. The others may be stale.
HWY_INLINE void Soften(float* scores, KeySpan seen, float scale, SoftmaxState& state) {
  const int skipped = seen.begin / 16 * 16;
  scores += skipped;
  const int count = seen.end - skipped;
  Floats max = hn::Set(kF32, kLowest);
  for (int i = 0; i < RoundUp(count, 16); i += kLanes) {
    const Floats scaled = hn::Mul(hn::Load(kF32, scores + i), hn::Set(kF32, scale));
    const auto inside = hn::AndNot(LanesBelow(i, seen.begin - skipped), LanesBelow(i, count));
    const Floats score = hn::IfThenElse(inside, scaled, hn::Set(kF32, kLowest));
    hn::Store(score, kF32, scores + i);
    max = hn::Max(max, score);
  }
  max = hn::MaxOfLanes(kF32, max);
  state.max = hn::GetLane(max);
  state.sum = LaneSum::Over(count, [&](int i) RW_INLINE_LAMBDA {
    const Floats weight = Exp(hn::Sub(hn::Load(kF32, scores + i), max));
    hn::Store(weight, kF32, scores + i);
    return weight;
  });
}

// Adds the segment's slots [begin, end), in order, to kVectors vectors of each state from `dim` on.
template <DType kType, int kQueries, int kVectors>
HWY_INLINE void AddValueColumns(const HeadPages<kType>& pages, int first_page, int begin, int end,
                                int dim, const Scores* weights, SoftmaxState* states) {
  Floats sums[kQueries][kVectors];
  RW_UNROLL
  for (int r = 0; r < kQueries; ++r) {
    RW_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::Load(kF32, states[r].weighted + dim + v * kLanes);
    }
  }
  const int64_t stride = pages.value_stride();
  for (int64_t slot = begin; slot < end;) {
    const int64_t page_end = HWY_MIN((slot / kPageTokens + 1) * kPageTokens, end);
    const int page = first_page + slot / kPageTokens;
    const Stored<kType>* value = pages.Values(page) + slot % kPageTokens * stride + dim;
    constexpr int kBlocks = DivideUp(kVectors * kLanes, 32);
    alignas(64) float scales[kBlocks * kPageTokens];
    if constexpr (kType == DType::kQ8_0) {
      const uint16_t* stored = pages.ValueScales(page) + dim / 32 * kPageTokens;
      for (int i = 0; i < kBlocks * kPageTokens; i += kLanes) {
        hn::Store(LoadAs<DType::kF16>(stored + i), kF32, scales + i);
      }
    }
    for (; slot < page_end; ++slot, value += stride) {
      Floats loaded[kVectors];
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        loaded[v] = LoadAs<kType>(value + v * kLanes);
        if constexpr (kType == DType::kQ8_0) {
          const float scale = scales[v * kLanes / 32 * kPageTokens + slot % kPageTokens];
          loaded[v] = hn::Mul(loaded[v], hn::Set(kF32, scale));
        }
      }
      RW_UNROLL
      for (int r = 0; r < kQueries; ++r) {
        const Floats weight = hn::Set(kF32, weights[r][slot]);
        RW_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = hn::MulAdd(weight, loaded[v], sums[r][v]);
        }
      }
    }
  }
  RW_UNROLL
  for (int r = 0; r < kQueries; ++r) {
    RW_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      hn::Store(sums[r][v], kF32, states[r].weighted + dim + v * kLanes);
    }
  }
}

template <DType kType, int kQueries>
HWY_NOINLINE void AddValues(const HeadPages<kType>& pages, int first_page, int begin, int end,
                            const Scores* weights, SoftmaxState* states) {
  constexpr int kVectors = TileVectors(kQueries);
  int dim = 0;
  for (; dim + kVectors * kLanes <= pages.value_stride(); dim += kVectors * kLanes) {
    AddValueColumns<kType, kQueries, kVectors>(pages, first_page, begin, end, dim, weights, states);
  }
  // Heads are padded to 32 dimensions, so only a wider tile leaves any over.
  if constexpr (kVectors * kLanes > 32) {
    if (dim == pages.value_stride()) return;
    AddValueColumns<kType, kQueries, 32 / kLanes>(pages, first_page, begin, end, dim, weights,
                                                  states);
  }
}

HWY_INLINE void Fold(const SoftmaxState& segment, int stored_dim, SoftmaxState& total) {
  if (total.sum == 0) {
    std::memcpy(total.weighted, segment.weighted, stored_dim * sizeof(float));
    total.max = segment.max;
    total.sum = segment.sum;
    return;
  }
  const float max = HWY_MAX(total.max, segment.max);
  const Floats keep = Exp(hn::Set(kF32, total.max - max));
  const Floats take = Exp(hn::Set(kF32, segment.max - max));
  for (int i = 0; i < stored_dim; i += kLanes) {
    const Floats kept = hn::Mul(hn::Load(kF32, total.weighted + i), keep);
    hn::Store(hn::MulAdd(hn::Load(kF32, segment.weighted + i), take, kept), kF32,
              total.weighted + i);
  }
  total.sum = total.sum * hn::GetLane(keep) + segment.sum * hn::GetLane(take);
  total.max = max;
}

// Every query sees a key of the segment, and no query's keys begin or end before an earlier one's.
template <DType kType, int kQueries>
HWY_NOINLINE void AddSegment(const HeadPages<kType>& pages, int start, int head_dim,
                             const Query* queries, SoftmaxState* totals) {
  const int first_page = start / kPageTokens;
  const auto seen = [&](int r) {
    return KeySpan{queries[r].keys.begin - start, queries[r].keys.end - start}.Within(
        0, kSegmentTokens);
  };
  alignas(64) Scores scores[kQueries];
  for (int page = seen(0).begin / kPageTokens; page * kPageTokens < seen(kQueries - 1).end;
       ++page) {
    ScorePage<kType, kQueries>(pages, first_page + page, head_dim, queries, scores,
                               page * kPageTokens);
  }
  // A slot that a query does not see is left out, since zero times a stale NaN is not zero.
  const auto add_alone = [&](int r, KeySpan slots, SoftmaxState* states) {
    if (slots.empty()) return;
    AddValues<kType, 1>(pages, first_page, slots.begin, slots.end, scores + r, states + r);
  };
  const int shared_begin = seen(kQueries - 1).begin;
  const int shared_end = HWY_MAX(shared_begin, seen(0).end);
  SoftmaxState states[kQueries];
  const float scale = 1 / std::sqrt(static_cast<float>(head_dim));
  for (int r = 0; r < kQueries; ++r) {
    Soften(scores[r], seen(r), scale, states[r]);
    std::fill_n(states[r].weighted, pages.value_stride(), 0.0F);
    add_alone(r, seen(r).Within(0, shared_begin), states);
  }
  AddValues<kType, kQueries>(pages, first_page, shared_begin, shared_end, scores, states);
  for (int r = 0; r < kQueries; ++r) {
    add_alone(r, seen(r).Within(shared_end, kSegmentTokens), states);
    Fold(states[r], pages.value_stride(), totals[r]);
  }
}

template <DType kType>
void AddSpan(const AttentionTask& task, bool kept, const Query* queries, SoftmaxState* totals) {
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
    if (task.states != nullptr) {
      const int segment = task.SegmentAt(start, kept);
      if (segment < task.first_segment || segment >= task.end_segment) continue;
      totals = task.states + segment * task.rows;
    }
    // Tiles of even size: eight queries are two fours, not a six and a two.
    const int tile = DivideUp(end - first, DivideUp(end - first, kTileQueries));
    for (int r = first; r < end; r += tile) {
      WithConstant<kTileQueries>(HWY_MIN(tile, end - r), [&](auto count) RW_INLINE_LAMBDA {
        AddSegment<kType, count>(pages, start, head_dim, queries + r, totals + r);
      });
    }
  }
}

HWY_INLINE float* HeadIn(Rows x, const AttentionTask& task, int r) {
  return x[task.sequence->first_row + task.TokenOf(r)] +
         task.HeadOf(r) * task.step->kv.layout.head_dim;
}

HWY_INLINE void Finish(const AttentionTask& task, int r, const SoftmaxState& total, Rows out) {
  float sum = total.sum;
  if (task.sinks != nullptr) {
    sum += hn::GetLane(Exp(hn::Set(kF32, task.sinks[task.HeadOf(r)] - total.max)));
  }
  const float inverse = 1 / sum;
  float* head = HeadIn(out, task, r);
  for (int i = 0; i < task.step->kv.layout.head_dim; ++i) head[i] = total.weighted[i] * inverse;
}

}  // namespace

void Attend(const AttentionTask& task, Rows q, Rows kept_q, Rows out) {
  const Sight sight = task.sight();
  SoftmaxState totals[AttentionTask::kMaxRows];
  for (int r = 0; r < task.rows; ++r) totals[r].sum = 0;
  if (task.states != nullptr) {
    for (int i = task.first_segment * task.rows; i < task.end_segment * task.rows; ++i) {
      task.states[i].sum = 0;
    }
  }
  for (const bool kept : {true, false}) {
    if (kept && sight.kept == 0) continue;
    Query queries[AttentionTask::kMaxRows];
    for (int r = 0; r < task.rows; ++r) {
      const int position = task.sequence->offset + task.TokenOf(r);
      queries[r] = {HeadIn(kept ? kept_q : q, task, r),
                    kept ? sight.Kept(position) : sight.Recent(position)};
    }
    WithKvType(task.step->kv.layout.type,
               [&](auto type) RW_INLINE_LAMBDA { AddSpan<type>(task, kept, queries, totals); });
  }
  if (task.states != nullptr) return;
  for (int r = 0; r < task.rows; ++r) Finish(task, r, totals[r], out);
}

void FoldSegments(const AttentionTask& task, Rows out) {
  for (int r = 0; r < task.rows; ++r) {
    SoftmaxState total;
    total.sum = 0;
    for (int segment = 0; segment < task.end_segment; ++segment) {
      const SoftmaxState& state = task.states[segment * task.rows + r];
      if (state.sum != 0) Fold(state, task.step->kv.layout.stored_head_dim(), total);
    }
    Finish(task, r, total, out);
  }
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
