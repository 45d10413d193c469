// Paged attention over an F16 or Q8_0 cache, on tensor cores.
//
// A block's warps share their keys and values, and each takes 16 queries. The segments are folded
// by the block that made them, or for a short run of queries, whose segments go to different
// blocks, by a second kernel. The bits are the same.
#include "kernels/cuda/model/attention_stages.h"
#include "kernels/cuda/model/folding.h"
#include "kernels/cuda/model/prepare.h"

namespace ropewalk::kernels::cuda::model {
namespace {

[[maybe_unused]] constexpr int kMostThreads = AttentionWarps(32) * kWarp;
constexpr int kFoldThreads = 128;
// Segments whose states are loaded together, so that a fold does not wait for each in turn.
constexpr int kFoldsAtOnce = 16;

struct Params {
  AttentionArgs args;
  const AttentionWork* work;
  bool operator==(const Params&) const = default;
};

// Query `i` of a piece of work, for this block's KV head.
struct Query {
  RW_DEVICE Query(const AttentionArgs& args, const AttentionWork& work, int i) {
    const int group = args.q.width / args.kv.head_dim / args.kv.kv_heads;
    token = (work.first_query + i) / group;
    head = blockIdx.y * group + (work.first_query + i) % group;
  }

  RW_DEVICE float* In(Rows x, const KvLayer& kv, const AttentionWork& work) const {
    return x[work.first_row + token] + head * kv.head_dim;
  }

  int token;
  int head;
};

// Of query `i`, in the nth of the segments that are stored from `first` on.
RW_DEVICE float* StoredState(const AttentionArgs& args, const AttentionWork& work, int first, int n,
                             int i) {
  const int index = (n * args.kv.kv_heads + blockIdx.y) * work.queries + i;
  return args.states + first + int64_t{index} * StateFloats(args.kv.head_dim);
}

// A lane's part of a product with a tile: for its two queries, outputs 8t to 8t + 7. Those are also
// the indices that it gives to a sum, so scores are at once the next product's fragments.
struct Outputs {
  RW_DEVICE float& At(int r, int i) { return sums[i % 4][2 * r + i / 4]; }

  RW_DEVICE void Add(const Words4 (&a)[2], const TileShare& b) {
    RW_UNROLL
    for (int i = 0; i < 4; i += 2) {
      const Words4 both = {{a[0].w[i], a[1].w[i], a[0].w[i + 1], a[1].w[i + 1]}};
      RW_UNROLL
      for (int j = 0; j < 4; ++j) MmaHalves(sums[j], both, b[i].w[j], b[i + 1].w[j]);
    }
  }

  float sums[4][4] = {};
};

// The slots of a page that are outside `seen` may be stale, and so anything. They become 0.
template <bool kKeys>
RW_DEVICE void Mask(KeySpan seen, int page, TileShare& share) {
  const int begin = seen.begin - page * kPageTokens;
  const int end = seen.end - page * kPageTokens;
  if (begin <= 0 && end >= kPageTokens) return;
  const auto bits = [&](int slot) { return slot >= begin && slot < end ? 0xFFFFU : 0; };
  RW_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int slot = kKeys ? 4 * (Lane() / 4) + i : 8 * (Lane() % 4) + 2 * i;
    const uint32_t mask = bits(slot) | bits(kKeys ? slot : slot + 1) << 16;
    RW_UNROLL
    for (int j = 0; j < 4; ++j) (kKeys ? share[j].w[i] : share[i].w[j]) &= mask;
  }
}

// A warp's queries as wide codes, for one run of dimensions. A lane reads only what it wrote.
struct QueryRun {
  Words4 codes[2][kWarp];
};

// Returns the scale, with the scores' factor.
RW_DEVICE float RoundQuery(const KvLayer& kv, const float* q, int r, QueryRun* runs) {
  const auto at = [&](int run, int i) {
    const int dim = 32 * run + 8 * (Lane() % 4) + i;
    return dim < kv.head_dim ? q[dim] : 0.0F;
  };
  float squares[8] = {};
  RW_KEEP_LOOP
  for (int run = 0; run < kv.stored_dim / 32; ++run) {
    RW_UNROLL
    for (int i = 0; i < 8; ++i) squares[i] += at(run, i) * at(run, i);
  }
  const CodeScale scale = ScaleToLength(WarpReduce<4>(AddInPairs<8>(squares), Plus()));
  RW_KEEP_LOOP
  for (int run = 0; run < kv.stored_dim / 32; ++run) {
    Words4 codes;
    RW_UNROLL
    for (int i = 0; i < 4; ++i) {
      codes.w[i] = ToHalves(NearestWideCode(at(run, 2 * i), scale.inverse),
                            NearestWideCode(at(run, 2 * i + 1), scale.inverse));
    }
    runs[run].codes[r][Lane()] = codes;
  }
  return scale.scale * ScoreFactor(kv.head_dim);
}

// A lane's part of a warp's work on one segment.
template <DType kType>
class SegmentShare {
 public:
  static constexpr bool kScaledRuns = HeadPage<kType>::kScaledRuns;

  // `seen` is what any of the warp's queries sees.
  RW_DEVICE explicit SegmentShare(KeySpan seen) : seen_(seen) {}

  RW_DEVICE void AddKeys(const Stage<kType>& stage, const QueryRun& run, bool last) {
    const Words4 q[2] = {run.codes[0][Lane()], run.codes[1][Lane()]};
    RW_UNROLL
    for (int page = 0; page < kSegmentPages; ++page) {
      if (!Reaches(seen_, page)) continue;
      TileShare keys;
      stage.Read(page, keys);
      Mask</*kKeys=*/true>(seen_, page, keys);
      Outputs own;
      Outputs& dots = kScaledRuns ? own : scores_[page];
      dots.Add(q, keys);
      if (!kScaledRuns && !last) continue;
      float scales[8];
      stage.ReadScales(page, scales);
      RW_UNROLL
      for (int i = 0; i < 16; ++i) {
        float& score = scores_[page].At(i / 8, i % 8);
        const float dot = dots.At(i / 8, i % 8);
        score = kScaledRuns ? fmaf(dot, scales[i % 8], score) : dot * scales[i % 8];
      }
    }
  }

  // Turns query r's scores into weights, and gives their maximum and sum.
  RW_DEVICE Folding Soften(int r, float scale, KeySpan seen) {
    const int begin = seen.begin - 8 * (Lane() % 4);
    const int end = seen.end - 8 * (Lane() % 4);
    float max = -FLT_MAX;
    RW_UNROLL
    for (int i = 0; i < 8 * kSegmentPages; ++i) {
      const int slot = i / 8 * kPageTokens + i % 8;
      float& score = scores_[i / 8].At(r, i % 8);
      score = slot >= begin && slot < end ? score * scale : -INFINITY;
      max = fmaxf(max, score);
    }
    max = WarpReduce<4>(max, Larger());
    float sums[8] = {};
    RW_UNROLL
    for (int i = 0; i < 8 * kSegmentPages; ++i) {
      float& score = scores_[i / 8].At(r, i % 8);
      score = Exp2(score - max);
      sums[i % 8] += score;
    }
    return {max, WarpReduce<4>(AddInPairs<8>(sums), Plus())};
  }

  // Multiplies the weights by the scales of the stage's values, and rounds them to codes.
  RW_DEVICE void Weigh(const Stage<kType>& stage) {
    RW_UNROLL
    for (int r = 0; r < 2; ++r) {
      float scaled[kSegmentPages][8];
      float max = 0;
      float sums[8] = {};
      RW_UNROLL
      for (int page = 0; page < kSegmentPages; ++page) {
        stage.ReadScales(page, scaled[page]);
        RW_UNROLL
        for (int i = 0; i < 8; ++i) {
          const float weight = scores_[page].At(r, i);
          // A stale scale may be NaN.
          scaled[page][i] = weight == 0 ? 0 : weight * scaled[page][i];
          max = fmaxf(max, scaled[page][i]);
          sums[i] += scaled[page][i];
        }
      }
      max = WarpReduce<4>(max, Larger());
      const float share =
          WarpReduce<4>(AddInPairs<8>(sums), Plus()) * (kTopWeightCode / kWeightCodeTotal);
      const CodeScale scale = ScaleToFit(max > share ? max : share, kTopWeightCode);
      steps_[r] = scale.scale;
      RW_UNROLL
      for (int i = 0; i < 4 * kSegmentPages; ++i) {
        const float* pair = &scaled[i / 4][i % 4 * 2];
        weights_[i / 4][r].w[i % 4] =
            ToHalves(NearestCode(pair[0], scale.inverse), NearestCode(pair[1], scale.inverse));
      }
    }
  }

  // Returns the weighted values of the stage's dimensions.
  RW_DEVICE Outputs AddValues(const Stage<kType>& stage) const {
    Outputs weighted;
    RW_UNROLL
    for (int page = 0; page < kSegmentPages; ++page) {
      if (!Reaches(seen_, page)) continue;
      TileShare values;
      stage.Read(page, values);
      Mask</*kKeys=*/false>(seen_, page, values);
      weighted.Add(weights_[page], values);
    }
    RW_UNROLL
    for (int i = 0; i < 16; ++i) weighted.At(i / 8, i % 8) *= steps_[i / 8];
    return weighted;
  }

 private:
  KeySpan seen_;
  Outputs scores_[kSegmentPages];
  Words4 weights_[kSegmentPages][2];
  float steps_[2];
};

// Where one of a lane's queries puts its weighted values. The output holds a running total, which
// would not fit in the registers.
struct Destination {
  RW_DEVICE void Put(const Folding& total, int head_dim, int run, int r, Outputs& weighted) const {
    const int first_dim = 32 * run + 8 * (Lane() % 4);
    const int count = values != nullptr ? head_dim - first_dim : 0;
    float earlier[8];
    RW_UNROLL
    for (int i = 0; i < 8; ++i) earlier[i] = i < count && !opens ? values[first_dim + i] : 0;
    RW_UNROLL
    for (int i = 0; i < 8; ++i) {
      const float sum = total.Mix(earlier[i], weighted.At(r, i));
      if (i < count) values[first_dim + i] = Folding::Finish(sum, factor);
    }
  }

  float* values;  // null: the lane has no such query
  bool opens;
  float factor;
};

template <DType kType>
__global__ void __launch_bounds__(kMostThreads, 2) AttentionKernel(Params p) {
  const AttentionWork work = p.work[blockIdx.x];
  if (work.queries == 0) return;
  const KvLayer& kv = p.args.kv;
  const int runs = kv.stored_dim / 32;
  // Rows past the last query repeat it, and are not stored.
  const auto query_at = [&](int i) { return Query(p.args, work, Min(i, work.queries - 1)); };
  const int first = Warp() * kTileQueries;
  const int rows[2] = {first + Lane() / 4, first + Lane() / 4 + 8};
  const Query queries[2] = {query_at(rows[0]), query_at(rows[1])};
  const int first_token = query_at(first).token;
  const int last_token = query_at(first + kTileQueries - 1).token;

  StageRing<kType> ring(kv, work, query_at(0).token, query_at(work.queries).token);
  using Stages = typename StageRing<kType>::Memory;
  void* shared = SharedBytes(sizeof(Stages) + (Warp() + 1) * runs * sizeof(QueryRun));
  QueryRun* held = reinterpret_cast<QueryRun*>(static_cast<Stages*>(shared) + 1) + Warp() * runs;
  const bool stores_state = work.states >= 0;
  float scales[2] = {};
  Folding totals[2] = {Folding::Start(stores_state ? nullptr : p.args.sinks, queries[0].head),
                       Folding::Start(stores_state ? nullptr : p.args.sinks, queries[1].head)};

  for (int index = work.first_segment; index < work.end_segment; ++index) {
    const Segment segment(work, index);
    const bool opens = index == work.first_segment;
    if (opens || segment.opens_span) {
      const Rows q = segment.kept ? p.args.kept_q : p.args.q;
      RW_UNROLL
      for (int r = 0; r < 2; ++r) scales[r] = RoundQuery(kv, queries[r].In(q, kv, work), r, held);
    }
    SegmentShare<kType> share(segment.Seen(kv, work, first_token, last_token));
    RW_KEEP_LOOP
    for (int run = 0; run < runs; ++run) share.AddKeys(ring.Next(), held[run], run + 1 == runs);

    Destination destinations[2];
    RW_UNROLL
    for (int r = 0; r < 2; ++r) {
      const int token = queries[r].token;
      const Folding own = share.Soften(r, scales[r], segment.Seen(kv, work, token, token));
      totals[r].Add(own.max, own.sum);
      float* values = stores_state ? StoredState(p.args, work, work.states, 0, rows[r])
                                   : queries[r].In(p.args.out, kv, work);
      const bool finishes = !stores_state && index + 1 == work.end_segment;
      destinations[r] = {rows[r] < work.queries ? values : nullptr, opens,
                         finishes ? 1 / totals[r].sum : 1};
      if (stores_state && rows[r] < work.queries && Lane() % 4 == 0) {
        values[kv.head_dim] = totals[r].max;
        values[kv.head_dim + 1] = totals[r].sum;
      }
    }

    const Stage<kType>* stage = &ring.Next();
    if constexpr (!SegmentShare<kType>::kScaledRuns) share.Weigh(*stage);
    RW_KEEP_LOOP
    for (int run = 0; run < runs; ++run) {
      if (run > 0) stage = &ring.Next();
      if constexpr (SegmentShare<kType>::kScaledRuns) share.Weigh(*stage);
      Outputs weighted = share.AddValues(*stage);
      RW_UNROLL
      for (int r = 0; r < 2; ++r) destinations[r].Put(totals[r], kv.head_dim, run, r, weighted);
    }
  }
}

struct FoldParams {
  AttentionArgs args;
  const AttentionWork* work;
  uint32_t* counters;
  Preparation into;
  bool operator==(const FoldParams&) const = default;
};

// Of the heads that lie in a chunk of a token's output, the last one prepares it.
RW_DEVICE void PrepareAfterHead(const FoldParams& p, int token, int head) {
  const Rows out = p.args.out;
  const int head_dim = p.args.kv.head_dim;
  for (int chunk = head * head_dim / kChunkColumns; chunk * kChunkColumns < (head + 1) * head_dim;
       ++chunk) {
    const int end = Min((chunk + 1) * kChunkColumns, out.width);
    const int heads = DivideUp(end, head_dim) - chunk * kChunkColumns / head_dim;
    uint32_t& counter = p.counters[token * DivideUp(out.width, kChunkColumns) + chunk];
    if (!ArrivesLast(counter, heads) || Warp() != 0) continue;
    InputChunk(out, token, chunk, [&](int i) { return LoadFresh(out[token] + i); }).Prepare(p.into);
  }
}

// A block takes one query of one KV head.
__global__ void __launch_bounds__(kFoldThreads, 1) FoldSegmentsKernel(FoldParams p) {
  const AttentionWork work = p.work[blockIdx.x];
  const int head_dim = p.args.kv.head_dim;
  const int i = blockIdx.z;
  if (i >= work.queries) return;
  const Query query(p.args, work, i);
  for (int dim = Thread(); dim < head_dim; dim += kFoldThreads) {
    Folding folding = Folding::Start(p.args.sinks, query.head);
    float total = 0;
    if (work.total_from >= 0) {
      const float* earlier = StoredState(p.args, work, work.total_from, 0, i);
      folding = {earlier[head_dim], earlier[head_dim + 1]};
      total = earlier[dim];
    }
    const int count = work.end_segment - work.first_segment;
    for (int first = 0; first < count; first += kFoldsAtOnce) {
      float maxima[kFoldsAtOnce], sums[kFoldsAtOnce], values[kFoldsAtOnce];
      RW_UNROLL
      for (int n = 0; n < kFoldsAtOnce; ++n) {
        const float* stored = StoredState(p.args, work, work.states, Min(first + n, count - 1), i);
        maxima[n] = stored[head_dim];
        sums[n] = stored[head_dim + 1];
        values[n] = stored[dim];
      }
      RW_UNROLL
      for (int n = 0; n < kFoldsAtOnce; ++n) {
        if (first + n >= count) break;
        folding.Add(maxima[n], sums[n]);
        total = folding.Mix(total, values[n]);
      }
    }
    if (work.total_to < 0) {
      query.In(p.args.out, p.args.kv, work)[dim] = Folding::Finish(total, 1 / folding.sum);
      continue;
    }
    float* kept = StoredState(p.args, work, work.total_to, 0, i);
    kept[dim] = total;
    if (dim != 0) continue;
    kept[head_dim] = folding.max;
    kept[head_dim + 1] = folding.sum;
  }
  if (p.into.forms.any()) PrepareAfterHead(p, work.first_row + query.token, query.head);
}

template <DType kType>
KernelLaunch AttendTo(const AttentionArgs& args, const AttentionWork* work, int count,
                      int queries) {
  const int warps = DivideUp(queries, kTileQueries);
  return {{"attention", kType, args.q.count, args.q.width},
          AttentionKernel<kType>,
          {count, args.kv.kv_heads},
          warps * kWarp,
          Params{args, work},
          sizeof(typename StageRing<kType>::Memory) +
              warps * args.kv.stored_dim / 32 * sizeof(QueryRun)};
}

}  // namespace

KernelLaunch Attend(const AttentionArgs& args, const AttentionWork* work, int count, int queries) {
  return args.kv.type == DType::kQ8_0 ? AttendTo<DType::kQ8_0>(args, work, count, queries)
                                      : AttendTo<DType::kF16>(args, work, count, queries);
}

KernelLaunch FoldSegments(const AttentionArgs& args, const AttentionWork* work, int count,
                          int queries, uint32_t* counters, const Preparation& into) {
  return {{"fold segments"},
          FoldSegmentsKernel,
          {count, args.kv.kv_heads, queries},
          kFoldThreads,
          FoldParams{args, work, counters, into},
          sizeof(uint32_t)};
}

}  // namespace ropewalk::kernels::cuda::model
