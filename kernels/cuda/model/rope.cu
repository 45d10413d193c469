// Rotates queries and keys at each token's own position, and writes keys and values to the cache.
#include "kernels/cuda/model/kv_pages.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kThreads = 64;

struct AngleParams {
  const int32_t* positions;
  const uint64_t* frequencies;
  Rows angles;
  float magnitude;
  bool operator==(const AngleParams&) const = default;
};

__global__ void RopeAnglesKernel(AngleParams p) {
  const int pairs = p.angles.width / 2;
  for (int i = Thread(); i < pairs; i += kThreads) {
    const SinCos turn = SinCosOfTurns(p.positions[blockIdx.x] * p.frequencies[i]);
    p.angles[blockIdx.x][i] = turn.cos * p.magnitude;
    p.angles[blockIdx.x][pairs + i] = turn.sin * p.magnitude;
  }
}

struct StoreParams {
  KvLayer kv;
  const TokenPlace* places;
  Rope rope;
  Rows q, k, v;
  bool operator==(const StoreParams&) const = default;
};

// A warp stores a run of 32 dimensions. Only Q8_0 has a scale.
RW_DEVICE void Put(float value, float& to, uint16_t* /*scale*/) { to = value; }
RW_DEVICE void Put(float value, uint16_t& to, uint16_t* /*scale*/) {
  to = static_cast<uint16_t>(ToFiniteHalves(value, 0));
}
RW_DEVICE void Put(float value, int8_t& to, uint16_t* scale) {
  const float largest = WarpReduce(fabsf(value) < INFINITY ? fabsf(value) : INFINITY, Larger());
  const uint32_t half = largest < INFINITY ? ToFiniteHalves(largest / 127, 0) : ToHalves(NAN, 0);
  const float step = HalfAt(&half, 0);
  const float code = step > 0 ? fminf(fmaxf(value * (1 / step), -127.0F), 127.0F) : 0.0F;
  to = static_cast<int8_t>(__float2int_rn(code));
  if (Lane() == 0) *scale = static_cast<uint16_t>(half);
}

RW_DEVICE void RotateHead(const Rope& rope, const float* angles, float* x) {
  const int pairs = rope.angles.width / 2;
  const bool neighbours = rope.pairing == RopePairing::kNeighbours;
  for (int i = Thread(); i < pairs; i += kThreads) {
    Rotate(x[neighbours ? 2 * i : i], x[neighbours ? 2 * i + 1 : pairs + i],
           {.sin = angles[pairs + i], .cos = angles[i]});
  }
}

// A block takes one head of one token: the KV heads first, and then the query heads.
template <typename Stored>
__global__ void RopeAndStoreKernel(StoreParams p) {
  const int row = blockIdx.x;
  const int head = blockIdx.y;
  const int head_dim = p.kv.head_dim;
  const int keys = p.k.width / head_dim;
  const bool is_key = head < keys;
  float* x = is_key ? p.k[row] + head * head_dim : p.q[row] + (head - keys) * head_dim;

  const TokenPlace place = p.places[row];
  if (!is_key && place.run.dropped > 0) {
    float* kept = p.rope.kept_q[row] + (head - keys) * head_dim;
    for (int i = Thread(); i < head_dim; i += kThreads) kept[i] = x[i];
    __syncthreads();
    RotateHead(p.rope, p.rope.kept_angles[row], kept);
  }
  RotateHead(p.rope, p.rope.angles[row], x);
  if (!is_key) return;
  __syncthreads();

  const HeadPage<Stored> page(p.kv, place.run, place.position, head);
  const int slot = place.position % kPageTokens;
  for (int i = Thread(); i < p.kv.stored_dim; i += kThreads) {
    const int scale = i / 32 * kPageTokens + slot;
    Put(i < head_dim ? x[i] : 0, page.keys[slot * p.kv.stored_dim + i], page.key_scales + scale);
    Put(i < head_dim ? p.v[row][head * head_dim + i] : 0, page.values[i * kPageTokens + slot],
        page.value_scales + scale);
  }
}

}  // namespace

KernelLaunch RopeAngles(const int32_t* positions, const uint64_t* frequencies, Rows angles,
                        float magnitude) {
  return {{"rope angles"},
          RopeAnglesKernel,
          {angles.count},
          kThreads,
          AngleParams{positions, frequencies, angles, magnitude}};
}

KernelLaunch RopeAndStore(const KvLayer& kv, const TokenPlace* places, const Rope& rope, Rows q,
                          Rows k, Rows v) {
  return {{"rope and store", kv.type, q.count, q.width + k.width + v.width},
          kv.type == DType::kF32    ? RopeAndStoreKernel<float>
          : kv.type == DType::kQ8_0 ? RopeAndStoreKernel<int8_t>
                                    : RopeAndStoreKernel<uint16_t>,
          {q.count, (k.width + q.width) / kv.head_dim},
          kThreads,
          StoreParams{kv, places, rope, q, k, v}};
}

}  // namespace ropewalk::kernels::cuda::model
