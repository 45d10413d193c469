// Paged attention over an f32 cache, in f32 throughout. A warp takes one head of one token through
// its segments in order, so its sums cannot depend on the batch.
#include "kernels/cuda/model/folding.h"
#include "kernels/cuda/model/kv_pages.h"

namespace ropewalk::kernels::cuda::model {
namespace {

static_assert(kPageTokens == kWarp);

struct Params {
  AttentionArgs args;
  const TokenPlace* places;
  bool operator==(const Params&) const = default;
};

struct SegmentWeights {
  float values[kSegmentTokens];
};

__global__ void ExactAttentionKernel(Params p) {
  using Page = HeadPage<DType::kF32>;
  const KvLayer& kv = p.args.kv;
  const TokenPlace place = p.places[blockIdx.x];
  const int kv_head = blockIdx.y / (gridDim.y / kv.kv_heads);
  const Sight sight = place.run.SightIn(kv);
  float* out = p.args.out[blockIdx.x] + blockIdx.y * kv.head_dim;
  float* weights = Shared<SegmentWeights>().values;
  const auto page_at = [&](int position) {
    return PageAt<DType::kF32>(kv, place.run, position, kv_head);
  };

  Folding total = Folding::Start(p.args.sinks, blockIdx.y);
  for (int i = Lane(); i < kv.head_dim; i += kWarp) out[i] = 0;
  const auto add_segment = [&](const float* q, KeySpan seen, int start) {
    float max = -FLT_MAX;
    for (int slot = Lane(); slot < kSegmentTokens; slot += kWarp) {
      weights[slot] = -INFINITY;
      if (start + slot < seen.begin || start + slot >= seen.end) continue;
      const float* keys = page_at(start + slot).keys;
      float dot = 0;
      for (int i = 0; i < kv.head_dim; ++i) dot = fmaf(q[i], keys[Page::KeyIndex(Lane(), i)], dot);
      weights[slot] = dot * ScoreFactor(kv.head_dim);
      max = fmaxf(max, weights[slot]);
    }
    max = WarpReduce(max, Larger());
    float sum = 0;
    for (int slot = Lane(); slot < kSegmentTokens; slot += kWarp) {
      weights[slot] = Exp2(weights[slot] - max);
      sum += weights[slot];
    }
    total.Add(max, WarpReduce(sum, Plus()));
    __syncthreads();
    for (int i = Lane(); i < kv.head_dim; i += kWarp) {
      float weighted = 0;
      for (int position = seen.begin; position < seen.end;) {
        const float* values = page_at(position).values;
        const int end = Min(seen.end, (position / kPageTokens + 1) * kPageTokens);
        for (; position < end; ++position) {
          weighted = fmaf(weights[position - start],
                          values[Page::ValueIndex(position % kPageTokens, i)], weighted);
        }
      }
      out[i] = total.Mix(out[i], weighted);
    }
    __syncthreads();
  };
  const auto add_span = [&](Rows q, KeySpan seen) {
    if (seen.empty()) return;
    for (int start = seen.begin / kSegmentTokens * kSegmentTokens; start < seen.end;
         start += kSegmentTokens) {
      add_segment(q[blockIdx.x] + blockIdx.y * kv.head_dim,
                  seen.Within(start, start + kSegmentTokens), start);
    }
  };
  add_span(p.args.kept_q, sight.Kept(place.position));
  add_span(p.args.q, sight.Recent(place.position));
  for (int i = Lane(); i < kv.head_dim; i += kWarp) out[i] = Folding::Finish(out[i], 1 / total.sum);
}

}  // namespace

KernelLaunch AttendExactly(const AttentionArgs& args, const TokenPlace* places) {
  return {{"attention", DType::kF32, args.q.count, args.q.width},
          ExactAttentionKernel,
          {args.q.count, args.q.width / args.kv.head_dim},
          kWarp,
          Params{args, places},
          sizeof(SegmentWeights)};
}

}  // namespace ropewalk::kernels::cuda::model
