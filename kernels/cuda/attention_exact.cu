// Paged attention over an f32 cache, in f32 throughout. A warp takes one head of one token through
// its pages in order, so its sums cannot depend on the batch.
#include "kernels/cuda/kv_pages.h"

namespace ropewalk::cuda {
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
  const float* q = p.args.q[blockIdx.x] + blockIdx.y * kv.head_dim;
  float* out = p.args.out[blockIdx.x] + blockIdx.y * kv.head_dim;
  float* weights = Shared<PageWeights>().values;

  float max = -INFINITY;
  float sum = 0;
  for (int first = 0; first <= place.position; first += kPageTokens) {
    const HeadPage<float> page(kv, place.table, first / kPageTokens, kv_head);
    const int slots = Min(place.position + 1 - first, kPageTokens);
    float dot = 0;
    for (int i = 0; i < kv.head_dim; ++i)
      dot = fmaf(q[i], page.keys[Lane() * kv.stored_dim + i], dot);
    const float score = Lane() < slots ? dot / sqrtf(static_cast<float>(kv.head_dim)) : -INFINITY;
    const float new_max = fmaxf(max, WarpReduce(score, Larger()));
    const float keep = Exp(max - new_max);
    max = new_max;
    weights[Lane()] = Exp(score - max);
    sum = fmaf(sum, keep, WarpReduce(weights[Lane()], Plus()));
    __syncthreads();
    for (int i = Lane(); i < kv.head_dim; i += kWarp) {
      float total = first == 0 ? 0 : out[i] * keep;
      for (int slot = 0; slot < slots; ++slot) {
        total = fmaf(weights[slot], page.values[i * kPageTokens + slot], total);
      }
      out[i] = total;
    }
    __syncthreads();
  }
  for (int i = Lane(); i < kv.head_dim; i += kWarp) out[i] /= sum;
}

}  // namespace

KernelLaunch AttendExactly(const AttentionArgs& args, const TokenPlace* places) {
  return {ExactAttentionKernel,
          {args.q.count, args.q.width / args.kv.head_dim},
          kWarp,
          Params{args, places},
          sizeof(PageWeights)};
}

}  // namespace ropewalk::cuda
