// Paged attention over an f16 cache, on tensor cores.
//
// Positions are cut into fixed segments. Each starts from an empty softmax state, and they are
// folded left to right: by the warp that made them, or for a short run of queries, whose segments
// go to different warps, by a second kernel. The bits are the same.
#include "kernels/cuda/kv_pages.h"

namespace ropewalk::cuda {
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
    const int token = (work.first_query + i) / group;
    const int column = (blockIdx.y * group + (work.first_query + i) % group) * head_dim;
    keys = work.offset + token + 1;
    q = args.q[work.first_row + token] + column;
    out = args.out[work.first_row + token] + column;
  }

  int keys;  // how many it sees
  const float* q;
  float* out;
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
  RW_DEVICE float Normalized(float total) const { return total * (1 / sum_); }

 private:
  float max_ = -INFINITY;
  float sum_ = 0;
  float keep_ = 0;
  float take_ = 0;
};

// This lane's eight dimensions of a run of 32, scaled, as halves. Keys are read in the same order.
RW_DEVICE Words4 LoadQueryRun(const Query& query, int run, int head_dim) {
  const float scale = 1 / sqrtf(static_cast<float>(head_dim));
  const auto at = [&](int i) {
    const int dim = 32 * run + 8 * (Lane() % 4) + i;
    return dim < head_dim ? query.q[dim] * scale : 0.0F;
  };
  Words4 halves;
  RW_UNROLL
  for (int i = 0; i < 4; ++i) halves.w[i] = ToFiniteHalves(at(2 * i), at(2 * i + 1));
  return halves;
}

// A lane's part of 16 queries by 32 slots. [j][2r + e] is its query r, at slot 8t + 2j + e: its
// eight slots are consecutive, so that the weights are at once the next product's fragments.
using PageScores = float[4][4];

RW_DEVICE void AddScores(const uint16_t* keys, int stored_dim, int run, const Words4 (&q)[2],
                         PageScores& scores) {
  const int g = Lane() / 4;
  Words4 loaded[4];
  RW_UNROLL
  for (int j = 0; j < 4; ++j) {
    const int slot = 8 * (g / 2) + 2 * j + g % 2;
    loaded[j] = Load16(keys + slot * stored_dim + 32 * run + 8 * (Lane() % 4));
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

  // Turns query r's scores into weights. It sees this lane's first `seen` slots.
  RW_DEVICE void Soften(PageScores& scores, int r, int seen) {
    float new_max = max[r];
    RW_UNROLL
    for (int i = 0; i < 8; ++i) {
      float& score = scores[i / 2][2 * r + i % 2];
      score = i < seen ? score : -INFINITY;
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
  RW_DEVICE void AddValues(const uint16_t* values, int runs, const PageScores& weights,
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
      if (run >= runs) break;
      Words4 loaded[4];
      RW_UNROLL
      for (int i = 0; i < 4; ++i)
        loaded[i] = Load16(values + (32 * run + 8 * i) * kPageTokens + 8 * Lane());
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

__global__ void __launch_bounds__(kAttentionWarps* kWarp) AttentionKernel(Params p) {
  const AttentionWork work = p.work[blockIdx.x * kAttentionWarps + Warp()];
  if (work.queries == 0) return;
  const KvLayer& kv = p.args.kv;
  const int runs = kv.stored_dim / 32;
  // Rows past the last query repeat it, and are not stored.
  const int rows[2] = {Lane() / 4, Lane() / 4 + 8};
  const Query queries[2] = {{p.args, work, Min(rows[0], work.queries - 1)},
                            {p.args, work, Min(rows[1], work.queries - 1)}};
  const int most_keys = Query(p.args, work, work.queries - 1).keys;
  Words4 held[kSliceRuns][2];
  RW_UNROLL
  for (int i = 0; i < 2 * kSliceRuns; ++i) {
    held[i / 2][i % 2] = LoadQueryRun(queries[i % 2], i / 2, kv.head_dim);
  }

  Folding foldings[2];
  for (int segment = work.first_segment; segment < work.end_segment; ++segment) {
    const int start = segment * kSegmentTokens;
    SegmentState state;
    for (int first = start; first < Min(start + kSegmentTokens, most_keys); first += kPageTokens) {
      const HeadPage<uint16_t> page(kv, work.table, first / kPageTokens, blockIdx.y);
      PageScores scores = {};
      RW_UNROLL
      for (int run = 0; run < kSliceRuns; ++run) {
        if (run < runs) AddScores(page.keys, kv.stored_dim, run, held[run], scores);
      }
      for (int run = kSliceRuns; run < runs; ++run) {
        const Words4 q[2] = {LoadQueryRun(queries[0], run, kv.head_dim),
                             LoadQueryRun(queries[1], run, kv.head_dim)};
        AddScores(page.keys, kv.stored_dim, run, q, scores);
      }
      const int first_slot = first + 8 * (Lane() % 4);
      state.Soften(scores, 0, queries[0].keys - first_slot);
      state.Soften(scores, 1, queries[1].keys - first_slot);
      state.AddValues(page.values + blockIdx.z * kSliceDims * kPageTokens,
                      runs - blockIdx.z * kSliceRuns, scores, most_keys - first_slot);
    }

    RW_UNROLL
    for (int r = 0; r < 2; ++r) {
      const float sum = WarpReduce<4>(state.lane_sum[r], Plus());
      if (rows[r] >= work.queries || start >= queries[r].keys) continue;
      if (work.states >= 0) {
        float* stored = StoredState(p.args, work, segment, rows[r]);
        state.ForEach(r, kv.head_dim, [&](int dim, float value) { stored[dim] = value; });
        if (Lane() % 4 != 0 || blockIdx.z != 0) continue;
        stored[kv.head_dim] = state.max[r];
        stored[kv.head_dim + 1] = sum;
      } else {
        // The output holds the running total, which would not fit in registers beside the state.
        foldings[r].Add(state.max[r], sum);
        const bool last = start + kSegmentTokens >= queries[r].keys;
        state.ForEach(r, kv.head_dim, [&](int dim, float value) {
          const float total = foldings[r].Mix(segment == 0 ? 0 : queries[r].out[dim], value);
          queries[r].out[dim] = last ? foldings[r].Normalized(total) : total;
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
    for (int segment = 0; segment * kSegmentTokens < query.keys; ++segment) {
      const float* stored = StoredState(p.args, work, segment, blockIdx.z);
      folding.Add(stored[head_dim], stored[head_dim + 1]);
      total = folding.Mix(total, stored[dim]);
    }
    query.out[dim] = folding.Normalized(total);
  }
}

}  // namespace

int64_t SegmentStateFloats(const KvLayout& layout, int queries) {
  return int64_t{layout.kv_heads} * queries * StateFloats(layout.head_dim);
}

KernelLaunch Attend(const AttentionArgs& args, const AttentionWork* work, int count) {
  const Grid grid = {count / kAttentionWarps, args.kv.kv_heads,
                     DivideUp(args.kv.stored_dim, kSliceDims)};
  return {AttentionKernel, grid, kAttentionWarps * kWarp, Params{args, work}};
}

KernelLaunch FoldSegments(const AttentionArgs& args, const AttentionWork* work, int count) {
  return {FoldSegmentsKernel,
          {count, args.kv.kv_heads, kTileQueries},
          kFoldThreads,
          Params{args, work}};
}

}  // namespace ropewalk::cuda
