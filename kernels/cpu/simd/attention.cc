// Paged attention. Positions are cut into fixed segments; each starts from an empty softmax state,
// and they are folded left to right. So a query gets the same bits alone as among many.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/simd/kv_pages.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::HWY_NAMESPACE {
namespace {

constexpr int kSegmentTokens = 256;
// Queries that share each load of a key or value.
constexpr int kTileQueries = kRegisters == 16 ? 6 : 8;
constexpr float kLowest = -std::numeric_limits<float>::infinity();

// sum(e^(score - max)), and the values weighted likewise.
struct alignas(64) SoftmaxState {
  float weighted[kMaxHeadDim];
  float max;
  float sum;
};

struct Query {
  const float* q;
  float* out;
  int keys;  // how many it sees
};

using Scores = float[kSegmentTokens];

// Few queries take more vectors at once, to keep the multipliers busy.
constexpr int TileVectors(int queries) { return queries <= 3 ? 4 : 2; }

template <DType kType, int kQueries>
HWY_INLINE void ScorePage(const Stored<kType>* keys, const Stored<kType>* values, int head_dim,
                          const Query* queries, Scores* scores, int first_slot) {
  constexpr int kVectors = HWY_MIN(TileVectors(kQueries), kPageTokens / kLanes);
  for (int slot = 0; slot < kPageTokens; slot += kVectors * kLanes) {
    Floats dots[kQueries][kVectors];
    RW_UNROLL
    for (int r = 0; r < kQueries; ++r) {
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) dots[r][v] = hn::Zero(kF32);
    }
    for (int64_t i = 0; i < head_dim; ++i) {
      // The page's values take as many bytes as its keys, and are needed next.
      __builtin_prefetch(values + i * kPageTokens + slot);
      Floats loaded[kVectors];
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        loaded[v] = LoadAs<kType>(keys + i * kPageTokens + slot + v * kLanes);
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

// Turns the first `count` scores into weights. Those after them come from stale slots.
HWY_INLINE void Soften(float* scores, int count, float scale, SoftmaxState& state) {
  Floats max = hn::Set(kF32, kLowest);
  for (int i = 0; i < RoundUp(count, 16); i += kLanes) {
    const Floats scaled = hn::Mul(hn::Load(kF32, scores + i), hn::Set(kF32, scale));
    const Floats score = hn::IfThenElse(LanesBelow(i, count), scaled, hn::Set(kF32, kLowest));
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
    const Stored<kType>* value =
        pages.Values(first_page + slot / kPageTokens) + slot % kPageTokens * stride + dim;
    for (; slot < page_end; ++slot, value += stride) {
      Floats loaded[kVectors];
      RW_UNROLL
      for (int v = 0; v < kVectors; ++v) loaded[v] = LoadAs<kType>(value + v * kLanes);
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
  for (; dim < pages.value_stride(); dim += kLanes) {
    AddValueColumns<kType, kQueries, 1>(pages, first_page, begin, end, dim, weights, states);
  }
}

HWY_INLINE void Fold(const SoftmaxState& segment, int stored_dim, bool first, SoftmaxState& total) {
  if (first) {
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

// Every query sees at least one key of the segment, and none sees fewer than an earlier query.
template <DType kType, int kQueries>
HWY_NOINLINE void AddSegment(const HeadPages<kType>& pages, int start, int head_dim,
                             const Query* queries, SoftmaxState* totals) {
  const int first_page = start / kPageTokens;
  const auto seen = [&](int r) { return HWY_MIN(queries[r].keys - start, kSegmentTokens); };
  alignas(64) Scores scores[kQueries];
  for (int slot = 0; slot < seen(kQueries - 1); slot += kPageTokens) {
    const int page = first_page + slot / kPageTokens;
    ScorePage<kType, kQueries>(pages.Keys(page), pages.Values(page), head_dim, queries, scores,
                               slot);
  }
  SoftmaxState states[kQueries];
  const float scale = 1 / std::sqrt(static_cast<float>(head_dim));
  for (int r = 0; r < kQueries; ++r) {
    Soften(scores[r], seen(r), scale, states[r]);
    std::fill_n(states[r].weighted, pages.value_stride(), 0.0F);
  }
  // A slot that a query does not see is left out, since zero times a stale NaN is not zero.
  AddValues<kType, kQueries>(pages, first_page, 0, seen(0), scores, states);
  for (int r = 0; r < kQueries; ++r) {
    if (seen(r) > seen(0)) {
      AddValues<kType, 1>(pages, first_page, seen(0), seen(r), scores + r, states + r);
    }
    Fold(states[r], pages.value_stride(), start == 0, totals[r]);
  }
}

template <DType kType>
void AttendWith(const AttentionTask& task, const Query* queries) {
  const HeadPages<kType> pages(task.step->kv, *task.sequence, task.slot, task.kv_head);
  const int head_dim = task.step->kv.layout.head_dim;
  SoftmaxState totals[AttentionTask::kMaxRows];
  int first = 0;
  for (int start = 0; start < queries[task.rows - 1].keys; start += kSegmentTokens) {
    while (queries[first].keys <= start) ++first;
    // Tiles of even size: eight queries are two fours, not a six and a two.
    const int tile = DivideUp(task.rows - first, DivideUp(task.rows - first, kTileQueries));
    for (int r = first; r < task.rows; r += tile) {
      WithConstant<kTileQueries>(HWY_MIN(tile, task.rows - r), [&](auto count) RW_INLINE_LAMBDA {
        AddSegment<kType, count>(pages, start, head_dim, queries + r, totals + r);
      });
    }
  }
  for (int r = 0; r < task.rows; ++r) {
    const float inverse = 1 / totals[r].sum;
    for (int i = 0; i < head_dim; ++i) queries[r].out[i] = totals[r].weighted[i] * inverse;
  }
}

}  // namespace

void Attend(const AttentionTask& task, Rows q, Rows out) {
  const KvLayout& layout = task.step->kv.layout;
  const int group = q.width / layout.head_dim / layout.kv_heads;
  Query queries[AttentionTask::kMaxRows];
  for (int r = 0; r < task.rows; ++r) {
    const int token = (task.first_row + r) / group;
    const int row = task.sequence->first_row + token;
    const int column = (task.kv_head * group + (task.first_row + r) % group) * layout.head_dim;
    queries[r] = {q[row] + column, out[row] + column, task.sequence->offset + token + 1};
  }
  if (layout.type == DType::kF32) return AttendWith<DType::kF32>(task, queries);
  AttendWith<DType::kF16>(task, queries);
}

}  // namespace ropewalk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
