// Rotates queries and keys at each token's own position, and writes keys and values to the cache.
#include "kernels/cuda/kv_pages.h"

namespace ropewalk::cuda {
namespace {

constexpr int kThreads = 64;

struct AngleParams {
  const int32_t* positions;
  const uint64_t* frequencies;
  Rows angles;
  bool operator==(const AngleParams&) const = default;
};

__global__ void RopeAnglesKernel(AngleParams p) {
  const int pairs = p.angles.width / 2;
  for (int i = Thread(); i < pairs; i += kThreads) {
    const SinCos turn = SinCosOfTurns(p.positions[blockIdx.x] * p.frequencies[i]);
    p.angles[blockIdx.x][i] = turn.cos;
    p.angles[blockIdx.x][pairs + i] = turn.sin;
  }
}

struct StoreParams {
  KvLayer kv;
  const TokenPlace* places;
  Rope rope;
  Rows q, k, v;
  bool operator==(const StoreParams&) const = default;
};

RW_DEVICE void Put(float value, float& to) { to = value; }
RW_DEVICE void Put(float value, uint16_t& to) {
  to = static_cast<uint16_t>(ToFiniteHalves(value, 0));
}

// A block takes one head of one token: the KV heads first, and then the query heads.
template <typename Stored>
__global__ void RopeAndStoreKernel(StoreParams p) {
  const int row = blockIdx.x;
  const int head = blockIdx.y;
  const int head_dim = p.kv.head_dim;
  const bool is_key = head < p.kv.kv_heads;
  float* x = is_key ? p.k[row] + head * head_dim : p.q[row] + (head - p.kv.kv_heads) * head_dim;

  const int pairs = p.rope.angles.width / 2;
  const bool neighbours = p.rope.pairing == RopePairing::kNeighbours;
  for (int i = Thread(); i < pairs; i += kThreads) {
    const float* angles = p.rope.angles[row];
    Rotate(x[neighbours ? 2 * i : i], x[neighbours ? 2 * i + 1 : pairs + i],
           {.sin = angles[pairs + i], .cos = angles[i]});
  }
  if (!is_key) return;
  __syncthreads();

  const TokenPlace place = p.places[row];
  const HeadPage<Stored> page(p.kv, place.table, place.position / kPageTokens, head);
  const int slot = place.position % kPageTokens;
  for (int i = Thread(); i < p.kv.stored_dim; i += kThreads) {
    Put(i < head_dim ? x[i] : 0, page.keys[slot * p.kv.stored_dim + i]);
    Put(i < head_dim ? p.v[row][head * head_dim + i] : 0, page.values[i * kPageTokens + slot]);
  }
}

}  // namespace

KernelLaunch RopeAngles(const int32_t* positions, const uint64_t* frequencies, Rows angles) {
  return {RopeAnglesKernel, {angles.count}, kThreads, AngleParams{positions, frequencies, angles}};
}

KernelLaunch RopeAndStore(const KvLayer& kv, const TokenPlace* places, const Rope& rope, Rows q,
                          Rows k, Rows v) {
  return {kv.type == DType::kF32 ? RopeAndStoreKernel<float> : RopeAndStoreKernel<uint16_t>,
          {q.count, kv.kv_heads + q.width / kv.head_dim},
          kThreads,
          StoreParams{kv, places, rope, q, k, v}};
}

}  // namespace ropewalk::cuda
