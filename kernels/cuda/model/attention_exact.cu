// Paged attention over an f32 cache, in f32 throughout. A warp takes one head of one token through
// its pages in order, so its sums cannot depend on the batch.
#include "kernels/cuda/model/kv_pages.h"

namespace ropewalk::kernels::cuda::model {
namespace {

static_assert(kPageTokens == kWarp);

struct Params {
  AttentionArgs args;
  const TokenPlace* places;
  bool operator==(const Params&) const = default;
};

struct PageWeights {
  float values[kPageTokens];
};

__global__ void ExactAttentionKernel(Params p) {
  const KvLayer& kv = p.args.kv;
  const TokenPlace place = p.places[blockIdx.x];
  const int kv_head = blockIdx.y / (gridDim.y / kv.kv_heads);
  const Sight sight = place.run.SightIn(kv);
  float* out = p.args.out[blockIdx.x] + blockIdx.y * kv.head_dim;
  float* weights = Shared<PageWeights>().values;

  float max = -INFINITY;
  float sum = 0;
  const auto add_page = [&](const float* q, KeySpan seen, int first) {
    const HeadPage<float> page(kv, place.run, first, kv_head);
    const KeySpan slots = KeySpan{seen.begin - first, seen.end - first}.Within(0, kPageTokens);
    float dot = 0;
    for (int i = 0; i < kv.head_dim; ++i)
      dot = fmaf(q[i], page.keys[Lane() * kv.stored_dim + i], dot);
    const bool inside = Lane() >= slots.begin && Lane() < slots.end;
    const float score = inside ? dot / sqrtf(static_cast<float>(kv.head_dim)) : -INFINITY;
    const bool is_first = sum == 0;
    const float new_max = fmaxf(max, WarpReduce(score, Larger()));
    const float keep = Exp(max - new_max);
    max = new_max;
    weights[Lane()] = Exp(score - max);
    sum = fmaf(sum, keep, WarpReduce(weights[Lane()], Plus()));
    __syncthreads();
    for (int i = Lane(); i < kv.head_dim; i += kWarp) {
      float total = is_first ? 0 : out[i] * keep;
      for (int slot = slots.begin; slot < slots.end; ++slot) {
        total = fmaf(weights[slot], page.values[i * kPageTokens + slot], total);
      }
      out[i] = total;
    }
    __syncthreads();
  };
  const auto add_span = [&](Rows q, KeySpan seen) {
    if (seen.empty()) return;
    for (int first = seen.begin / kPageTokens * kPageTokens; first < seen.end;
         first += kPageTokens) {
      add_page(q[blockIdx.x] + blockIdx.y * kv.head_dim, seen, first);
    }
  };
  add_span(p.args.kept_q, sight.Kept(place.position));
  add_span(p.args.q, sight.Recent(place.position));
  if (p.args.sinks != nullptr) sum += Exp(p.args.sinks[blockIdx.y] - max);
  for (int i = Lane(); i < kv.head_dim; i += kWarp) out[i] /= sum;
}

}  // namespace

KernelLaunch AttendExactly(const AttentionArgs& args, const TokenPlace* places) {
  return {{"attention", DType::kF32, args.q.count, args.q.width},
          ExactAttentionKernel,
          {args.q.count, args.q.width / args.kv.head_dim},
          kWarp,
          Params{args, places},
          sizeof(PageWeights)};
}

}  // namespace ropewalk::kernels::cuda::model
