// Paged attention over an f16 or Q8_0 cache, on tensor cores.
//
// Positions are cut into fixed segments. Each starts from an empty softmax state, and they are
// folded left to right: by the warp that made them, or for a short run of queries, whose segments
// go to different warps, by a second kernel. The bits are the same.
#include "kernels/cuda/model/kv_pages.h"

namespace ropewalk::kernels::cuda::model {
namespace {

// A warp's outputs. A wider head takes several warps, each of which computes the scores again.
constexpr int kSliceDims = 128;
constexpr int kSliceRuns = kSliceDims / 32;
constexpr int kFoldThreads = 128;

struct Params {
  AttentionArgs args;
  const AttentionWork* work;
  bool operator==(const Params&) const = default;
};

// A stored state is the weighted values, then the maximum and the sum.
RW_HOST_DEVICE int StateFloats(int head_dim) { return head_dim + 2; }

// Query `i` of a piece of work, for this block's KV head.
struct Query {
  RW_DEVICE Query(const AttentionArgs& args, const AttentionWork& work, int i) {
    const int head_dim = args.kv.head_dim;
    const int group = args.q.width / head_dim / args.kv.kv_heads;
    token = (work.first_query + i) / group;
    column = (blockIdx.y * group + (work.first_query + i) % group) * head_dim;
  }

  RW_DEVICE float* In(Rows x, const AttentionWork& work) const {
    return x[work.first_row + token] + column;
  }

  RW_DEVICE float Sink(const AttentionArgs& args) const {
    return args.sinks != nullptr ? args.sinks[column / args.kv.head_dim] : -INFINITY;
  }

  int token;
  int column;
};

struct Segment {
  RW_DEVICE Segment(const AttentionWork& work, int index) {
    const int kept_segments = (work.run.kept + kSegmentTokens - 1) / kSegmentTokens;
    kept = index < kept_segments;
    opens_span = index == 0 || index == kept_segments;
    start = kept ? index * kSegmentTokens
                 : work.recent_start + (index - kept_segments) * kSegmentTokens;
  }

  // All that the query sees of this segment's span.
  RW_DEVICE KeySpan Span(const KvLayer& kv, const AttentionWork& work, Query query) const {
    const Sight sight = work.run.SightIn(kv);
    return kept ? sight.Kept(work.offset + query.token) : sight.Recent(work.offset + query.token);
  }
  RW_DEVICE KeySpan Seen(const KvLayer& kv, const AttentionWork& work, Query query) const {
    return Span(kv, work, query).Within(start, start + kSegmentTokens);
  }

  bool kept;
  bool opens_span;
  int start;
};

RW_DEVICE float* StoredState(const AttentionArgs& args, const AttentionWork& work, int segment,
                             int i) {
  const int index = (segment * args.kv.kv_heads + blockIdx.y) * work.queries + i;
  return args.states + work.states + int64_t{index} * StateFloats(args.kv.head_dim);
}

// The running total of a query's segments.
class Folding {
 public:
  RW_DEVICE void Add(float segment_max, float segment_sum) {
    const float max = fmaxf(max_, segment_max);
    keep_ = Exp(max_ - max);
    take_ = Exp(segment_max - max);
    sum_ = Mix(sum_, segment_sum);
    max_ = max;
  }
  // Folds one weighted value of the segment last added.
  RW_DEVICE float Mix(float total, float segment) const {
    return fmaf(segment, take_, total * keep_);
  }
  RW_DEVICE bool empty() const { return sum_ == 0; }
  // What the totals are multiplied by in the end.
  RW_DEVICE float Normalizer(float sink) const { return 1 / (sum_ + Exp(sink - max_)); }

 private:
  float max_ = -INFINITY;
  float sum_ = 0;
  float keep_ = 0;
  float take_ = 0;
};

// This lane's eight dimensions of a run of 32, scaled, as halves. Keys are read in the same order.
RW_DEVICE Words4 LoadQueryRun(const float* q, int run, int head_dim) {
  const float scale = 1 / sqrtf(static_cast<float>(head_dim));
  const auto at = [&](int i) {
    const int dim = 32 * run + 8 * (Lane() % 4) + i;
    return dim < head_dim ? q[dim] * scale : 0.0F;
  };
  Words4 halves;
  RW_UNROLL
  for (int i = 0; i < 4; ++i) halves.w[i] = ToFiniteHalves(at(2 * i), at(2 * i + 1));
  return halves;
}

// A lane's part of 16 queries by 32 slots. [j][2r + e] is its query r, at slot 8t + 2j + e: its
// eight slots are consecutive, so that the weights are at once the next product's fragments.
using PageScores = float[4][4];

// Eight codes as halves. scale(i) is code i's.
template <typename Scale>
RW_DEVICE Words4 LoadCodes(const int8_t* codes, const Scale& scale) {
  const uint64_t bytes = *reinterpret_cast<const uint64_t*>(codes);
  const auto at = [&](int i) {
    return static_cast<float>(static_cast<int8_t>(bytes >> 8 * i)) * scale(i);
  };
  Words4 halves;
  RW_UNROLL
  for (int i = 0; i < 4; ++i) halves.w[i] = ToFiniteHalves(at(2 * i), at(2 * i + 1));
  return halves;
}

// Eight dimensions of one key, from `index` on, as halves.
RW_DEVICE Words4 LoadKey(const HeadPage<uint16_t>& page, int index, int /*run*/, int /*slot*/) {
  return Load16(page.keys + index);
}
RW_DEVICE Words4 LoadKey(const HeadPage<int8_t>& page, int index, int run, int slot) {
  const uint32_t half = page.key_scales[run * kPageTokens + slot];
  const float scale = HalfAt(&half, 0);
  return LoadCodes(page.keys + index, [&](int) { return scale; });
}

// One dimension of this lane's eight slots, from `index` on, as halves.
RW_DEVICE Words4 LoadValues(const HeadPage<uint16_t>& page, int index, int /*run*/) {
  return Load16(page.values + index);
}
RW_DEVICE Words4 LoadValues(const HeadPage<int8_t>& page, int index, int run) {
  const Words4 scales = Load16(page.value_scales + run * kPageTokens + 8 * (Lane() % 4));
  return LoadCodes(page.values + index, [&](int i) { return HalfAt(scales.w, i); });
}

template <typename Stored>
RW_DEVICE void AddScores(const HeadPage<Stored>& page, int stored_dim, int run,
                         const Words4 (&q)[2], PageScores& scores) {
  const int g = Lane() / 4;
  Words4 loaded[4];
  RW_UNROLL
  for (int j = 0; j < 4; ++j) {
    const int slot = 8 * (g / 2) + 2 * j + g % 2;
    loaded[j] = LoadKey(page, slot * stored_dim + 32 * run + 8 * (Lane() % 4), run, slot);
  }
  RW_UNROLL
  for (int i = 0; i < 4; i += 2) {
    const Words4 a = {{q[0].w[i], q[1].w[i], q[0].w[i + 1], q[1].w[i + 1]}};
    RW_UNROLL
    for (int j = 0; j < 4; ++j) MmaHalves(scores[j], a, loaded[j].w[i], loaded[j].w[i + 1]);
  }
}

// A lane's part of one segment's softmax state, for its two queries.
struct SegmentState {
  // [n][2r + e] is query r, at dimension 8n + 2t + e of the slice.
  float weighted[kSliceDims / 8][4] = {};
  float max[2] = {-INFINITY, -INFINITY};
  float lane_sum[2] = {};

  // Turns query r's scores into weights. This lane's slots start at position `first`.
  RW_DEVICE void Soften(PageScores& scores, int r, KeySpan seen, int first) {
    float new_max = max[r];
    RW_UNROLL
    for (int i = 0; i < 8; ++i) {
      float& score = scores[i / 2][2 * r + i % 2];
      score = first + i >= seen.begin && first + i < seen.end ? score : -INFINITY;
      new_max = fmaxf(new_max, score);
    }
    new_max = WarpReduce<4>(new_max, Larger());
    const float reference = new_max == -INFINITY ? 0 : new_max;
    const float keep = Exp(max[r] - reference);
    max[r] = new_max;
    lane_sum[r] *= keep;
    RW_UNROLL
    for (int i = 0; i < 8; ++i) {
      float& score = scores[i / 2][2 * r + i % 2];
      score = Exp(score - reference);
      lane_sum[r] += score;
    }
    RW_UNROLL
    for (int i = 0; i < kSliceDims / 4; ++i) weighted[i / 2][2 * r + i % 2] *= keep;
  }

  // Of this lane's slots, the first `written` hold values. The rest are stale, and may be NaN.
  template <typename Stored>
  RW_DEVICE void AddValues(const HeadPage<Stored>& page, int runs, const PageScores& weights,
                           int written) {
    Words4 a[2];
    uint32_t masks[4];
    RW_UNROLL
    for (int j = 0; j < 4; ++j) {
      a[j / 2].w[j % 2 * 2] = ToHalves(weights[j][0], weights[j][1]);
      a[j / 2].w[j % 2 * 2 + 1] = ToHalves(weights[j][2], weights[j][3]);
      masks[j] = written > 2 * j + 1 ? 0xFFFFFFFF : written > 2 * j ? 0xFFFF : 0;
    }
    RW_UNROLL
    for (int run = 0; run < kSliceRuns; ++run) {
      const int head_run = blockIdx.z * kSliceRuns + run;
      if (head_run >= runs) break;
      Words4 loaded[4];
      RW_UNROLL
      for (int i = 0; i < 4; ++i)
        loaded[i] = LoadValues(page, (32 * head_run + 8 * i) * kPageTokens + 8 * Lane(), head_run);
      RW_UNROLL
      for (int i = 0; i < 4; ++i) {
        const uint32_t* b = loaded[i].w;
        MmaHalves(weighted[4 * run + i], a[0], b[0] & masks[0], b[1] & masks[1]);
        MmaHalves(weighted[4 * run + i], a[1], b[2] & masks[2], b[3] & masks[3]);
      }
    }
  }

  // Calls visit(dimension, weighted value) for this lane's share of query r.
  template <typename Visit>
  RW_DEVICE void ForEach(int r, int head_dim, const Visit& visit) const {
    RW_UNROLL
    for (int i = 0; i < kSliceDims / 4; ++i) {
      const int dim = blockIdx.z * kSliceDims + 8 * (i / 2) + 2 * (Lane() % 4) + i % 2;
      if (dim < head_dim) visit(dim, weighted[i / 2][2 * r + i % 2]);
    }
  }
};

template <typename Stored>
__global__ void __launch_bounds__(kAttentionWarps* kWarp) AttentionKernel(Params p) {
  const AttentionWork work = p.work[blockIdx.x * kAttentionWarps + Warp()];
  if (work.queries == 0) return;
  const KvLayer& kv = p.args.kv;
  const int runs = kv.stored_dim / 32;
  // Rows past the last query repeat it, and are not stored.
  const int rows[2] = {Lane() / 4, Lane() / 4 + 8};
  const Query queries[2] = {{p.args, work, Min(rows[0], work.queries - 1)},
                            {p.args, work, Min(rows[1], work.queries - 1)}};
  // Unpacking codes takes the registers that would hold the rest of the queries.
  constexpr int kHeldRuns = sizeof(Stored) == 1 ? 1 : kSliceRuns;
  Words4 held[kHeldRuns][2];
  Folding foldings[2];
  for (int index = work.first_segment; index < work.end_segment; ++index) {
    const Segment segment(work, index);
    const auto load_query = [&](int r, int run) {
      return LoadQueryRun(queries[r].In(segment.kept ? p.args.kept_q : p.args.q, work), run,
                          kv.head_dim);
    };
    if (segment.opens_span || index == work.first_segment) {
      RW_UNROLL
      for (int i = 0; i < 2 * kHeldRuns; ++i) held[i / 2][i % 2] = load_query(i % 2, i / 2);
    }
    const KeySpan seen[2] = {segment.Seen(kv, work, queries[0]),
                             segment.Seen(kv, work, queries[1])};
    const int begin = segment.Seen(kv, work, Query(p.args, work, 0)).begin;
    const int end = segment.Seen(kv, work, Query(p.args, work, work.queries - 1)).end;
    SegmentState state;
    for (int first = begin / kPageTokens * kPageTokens; first < end; first += kPageTokens) {
      const HeadPage<Stored> page(kv, work.run, first, blockIdx.y);
      PageScores scores = {};
      RW_UNROLL
      for (int run = 0; run < kHeldRuns; ++run) {
        if (run < runs) AddScores(page, kv.stored_dim, run, held[run], scores);
      }
      for (int run = kHeldRuns; run < runs; ++run) {
        const Words4 q[2] = {load_query(0, run), load_query(1, run)};
        AddScores(page, kv.stored_dim, run, q, scores);
      }
      const int first_slot = first + 8 * (Lane() % 4);
      state.Soften(scores, 0, seen[0], first_slot);
      state.Soften(scores, 1, seen[1], first_slot);
      state.AddValues(page, runs, scores, end - first_slot);
    }

    RW_UNROLL
    for (int r = 0; r < 2; ++r) {
      const float sum = WarpReduce<4>(state.lane_sum[r], Plus());
      if (rows[r] >= work.queries || seen[r].empty()) continue;
      if (work.states >= 0) {
        float* stored = StoredState(p.args, work, index, rows[r]);
        state.ForEach(r, kv.head_dim, [&](int dim, float value) { stored[dim] = value; });
        if (Lane() % 4 != 0 || blockIdx.z != 0) continue;
        stored[kv.head_dim] = state.max[r];
        stored[kv.head_dim + 1] = sum;
      } else {
        // The output holds the running total, which would not fit in registers beside the state.
        const bool is_first = foldings[r].empty();
        const bool is_last = !segment.kept && seen[r].end == segment.Span(kv, work, queries[r]).end;
        foldings[r].Add(state.max[r], sum);
        float* out = queries[r].In(p.args.out, work);
        const float factor = is_last ? foldings[r].Normalizer(queries[r].Sink(p.args)) : 1;
        state.ForEach(r, kv.head_dim, [&](int dim, float value) {
          out[dim] = foldings[r].Mix(is_first ? 0 : out[dim], value) * factor;
        });
      }
    }
  }
}

// A block takes one query of one KV head.
__global__ void FoldSegmentsKernel(Params p) {
  const AttentionWork work = p.work[blockIdx.x];
  const int head_dim = p.args.kv.head_dim;
  if (static_cast<int>(blockIdx.z) >= work.queries) return;
  const Query query(p.args, work, blockIdx.z);
  for (int dim = Thread(); dim < head_dim; dim += kFoldThreads) {
    Folding folding;
    float total = 0;
    for (int segment = 0; segment < work.end_segment; ++segment) {
      if (Segment(work, segment).Seen(p.args.kv, work, query).empty()) continue;
      const float* stored = StoredState(p.args, work, segment, blockIdx.z);
      folding.Add(stored[head_dim], stored[head_dim + 1]);
      total = folding.Mix(total, stored[dim]);
    }
    query.In(p.args.out, work)[dim] = total * folding.Normalizer(query.Sink(p.args));
  }
}

}  // namespace

int64_t SegmentStateFloats(const KvLayout& layout, int queries) {
  return int64_t{layout.kv_heads} * queries * StateFloats(layout.head_dim);
}

KernelLaunch Attend(const AttentionArgs& args, const AttentionWork* work, int count) {
  const Grid grid = {count / kAttentionWarps, args.kv.kv_heads,
                     DivideUp(args.kv.stored_dim, kSliceDims)};
  return {{"attention", args.kv.type, args.q.count, args.q.width},
          args.kv.type == DType::kQ8_0 ? AttentionKernel<int8_t> : AttentionKernel<uint16_t>,
          grid,
          kAttentionWarps * kWarp,
          Params{args, work}};
}

KernelLaunch FoldSegments(const AttentionArgs& args, const AttentionWork* work, int count) {
  return {{"fold segments"},
          FoldSegmentsKernel,
          {count, args.kv.kv_heads, kTileQueries},
          kFoldThreads,
          Params{args, work}};
}

}  // namespace ropewalk::kernels::cuda::model
