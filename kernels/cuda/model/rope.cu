// Rotates queries and keys at each token's own position, and writes keys and values to the cache.
#include "kernels/cuda/model/kv_pages.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kThreads = 2 * kWarp;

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

// A warp stores one head's key or value, and a lane one dimension of each run.
template <DType kType, bool kIsKey>
RW_DEVICE void StoreHead(const KvLayer& kv, const float* x, const HeadPage<kType>& page, int slot) {
  using Page = HeadPage<kType>;
  const auto at = [&](int dim) { return dim < kv.head_dim ? x[dim] : 0.0F; };
  // Compared as integers, so that a NaN wins.
  const auto magnitude = [&](int dim) { return __float_as_uint(at(dim)) & 0x7FFFFFFF; };
  typename Page::Scale* scales = (kIsKey ? page.key_scales : page.value_scales) + slot;
  CodeScale scale = {};
  if constexpr (kType == DType::kF16) {
    float squares = 0;
    uint32_t largest = 0;
    for (int dim = Lane(); dim < kv.stored_dim; dim += kWarp) {
      squares += at(dim) * at(dim);
      largest = Larger()(largest, magnitude(dim));
    }
    scale = kIsKey ? ScaleToLength(WarpReduce(squares, Plus()))
                   : ScaleToFit(__uint_as_float(WarpReduce(largest, Larger())), kTopValueCode);
    if (Lane() == 0) *scales = scale.scale;
  }
  for (int dim = Lane(); dim < kv.stored_dim; dim += kWarp) {
    typename Page::Code& to =
        kIsKey ? page.keys[Page::KeyIndex(slot, dim)] : page.values[Page::ValueIndex(slot, dim)];
    if constexpr (Page::kExact) {
      to = at(dim);
    } else if constexpr (Page::kScaledRuns) {
      const float largest = __uint_as_float(WarpReduce(magnitude(dim), Larger()));
      const uint32_t half =
          largest <= FLT_MAX ? ToHalves(fminf(largest / kTopByteCode, kLargestHalf), 0) : 0x7E00;
      const float step = HalfAt(&half, 0);
      const float code =
          step > 0 ? fminf(fmaxf(at(dim) * (1 / step), -kTopByteCode), kTopByteCode) : 0.0F;
      to = static_cast<int8_t>(__float2int_rn(code));
      if (Lane() == 0) scales[Page::ScalesOf(dim / 32)] = static_cast<uint16_t>(half);
    } else {
      const float code =
          kIsKey ? NearestWideCode(at(dim), scale.inverse) : NearestCode(at(dim), scale.inverse);
      to = static_cast<int16_t>(ToHalves(code, 0));
    }
  }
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
template <DType kType>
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

  const HeadPage<kType> page = PageAt<kType>(p.kv, place.run, place.position, head);
  const int slot = place.position % kPageTokens;
  if (Warp() == 0) {
    StoreHead<kType, /*kIsKey=*/true>(p.kv, x, page, slot);
  } else {
    StoreHead<kType, /*kIsKey=*/false>(p.kv, p.v[row] + head * head_dim, page, slot);
  }
}

struct RecodeParams {
  Words4* codes;
  bool to_halves;
  bool operator==(const RecodeParams&) const = default;
};

__global__ void RecodePageKernel(RecodeParams p) {
  Words4& place = p.codes[blockIdx.x * kThreads + Thread()];
  Words4 codes = place;
  // What no layer uses may hold anything.
  const auto integer = [](uint32_t pair, int i) {
    const float code = HalfAt(&pair, i);
    return fabsf(code) <= INT16_MAX ? __float2int_rn(code) & 0xFFFFU : 0;
  };
  RW_UNROLL
  for (uint32_t& pair : codes.w) {
    pair = p.to_halves ? ToHalves(static_cast<int16_t>(pair), static_cast<int16_t>(pair >> 16))
                       : integer(pair, 0) | integer(pair, 1) << 16;
  }
  place = codes;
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
          kv.type == DType::kF32    ? RopeAndStoreKernel<DType::kF32>
          : kv.type == DType::kQ8_0 ? RopeAndStoreKernel<DType::kQ8_0>
                                    : RopeAndStoreKernel<DType::kF16>,
          {q.count, (k.width + q.width) / kv.head_dim},
          kThreads,
          StoreParams{kv, places, rope, q, k, v}};
}

KernelLaunch RecodePage(const KvLayout& layout, std::byte* page, bool to_halves) {
  // A head's codes are a multiple of a block's.
  return {{"recode page"},
          RecodePageKernel,
          {static_cast<int>(layout.code_bytes() / (kThreads * sizeof(Words4)))},
          kThreads,
          RecodeParams{reinterpret_cast<Words4*>(page), to_halves}};
}

}  // namespace ropewalk::kernels::cuda::model
