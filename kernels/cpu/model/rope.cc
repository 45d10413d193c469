// Rotates one token's query and key, and writes its key and value to the cache.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/cpu/model/kv_pages.h"
#include "kernels/cpu/simd/entry_points.h"
#include "kernels/numeric/half.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

template <RopePairing kPairing>
void RotateHeads(const float* HWY_RESTRICT angles, int pairs, int head_dim, int width,
                 float* HWY_RESTRICT x) {
  constexpr bool kNeighbours = kPairing == RopePairing::kNeighbours;
  for (float* head = x; head < x + width; head += head_dim) {
    for (int i = 0; i < pairs; ++i) {
      float& first = head[kNeighbours ? 2 * i : i];
      float& second = head[kNeighbours ? 2 * i + 1 : pairs + i];
      const float cosine = angles[i];
      const float sine = angles[pairs + i];
      // Explicit, because GCC fuses a complex product even when told not to contract.
      const float turned = __builtin_fmaf(first, cosine, -(second * sine));
      second = __builtin_fmaf(first, sine, second * cosine);
      first = turned;
    }
  }
}

// Too large a value becomes the largest half, not infinity.
HWY_INLINE void ToHalves(const float* from, int count, uint16_t* to) {
  const hn::Rebind<hwy::float16_t, decltype(kF32)> halves;
  const hn::Rebind<uint16_t, decltype(kF32)> bits;
  const Floats largest = hn::Set(kF32, kLargestHalf);
  for (int i = 0; i < count; i += kLanes) {
    const Floats x = hn::LoadU(kF32, from + i);
    const Floats bounded = hn::IfThenElse(hn::Gt(hn::Abs(x), largest), hn::CopySign(largest, x), x);
    hn::StoreU(hn::BitCast(bits, hn::DemoteTo(halves, bounded)), bits, to + i);
  }
}

// Returns the scale, as a half. A value that is not finite makes it NaN.
HWY_INLINE uint16_t ToCodes(const float* from, int8_t* to) {
  Floats largest = hn::Zero(kF32);
  bool finite = true;
  for (int i = 0; i < 32; i += kLanes) {
    const Floats x = hn::LoadU(kF32, from + i);
    finite &= hn::AllTrue(kF32, hn::IsFinite(x));
    largest = hn::Max(largest, hn::Abs(x));
  }
  if (!finite) {
    std::fill_n(to, 32, 0);
    return FloatToHalf(NAN);
  }
  const float wanted = hn::GetLane(hn::MaxOfLanes(kF32, largest)) / 127;
  const uint16_t scale = FloatToHalf(HWY_MIN(wanted, kLargestHalf));
  const Floats inverse = hn::Set(kF32, scale == 0 ? 0 : 1 / HalfToFloat(scale));
  const Floats limit = hn::Set(kF32, 127.0F);
  const hn::Rebind<int8_t, decltype(kF32)> codes;
  for (int i = 0; i < 32; i += kLanes) {
    const Floats x = hn::Clamp(hn::Mul(hn::LoadU(kF32, from + i), inverse), hn::Neg(limit), limit);
    hn::StoreU(hn::DemoteTo(codes, hn::NearestInt(x)), codes, to + i);
  }
  return scale;
}

// Fills `to` up to the next multiple of 32. Only Q8_0 has scales, a page's slots apart.
template <DType kType>
HWY_INLINE void ConvertHead(const float* head, int head_dim, Stored<kType>* to, uint16_t* scales) {
  const int stored = RoundUp(head_dim, 32);
  float padded[kMaxHeadDim];
  if (stored != head_dim) {
    std::fill(std::copy_n(head, head_dim, padded), padded + stored, 0.0F);
    head = padded;
  }
  if constexpr (kType == DType::kF32) {
    std::memcpy(to, head, stored * sizeof(float));
  } else if constexpr (kType == DType::kQ8_0) {
    for (int i = 0; i < stored; i += 32) scales[i / 32 * kPageTokens] = ToCodes(head + i, to + i);
  } else {
    ToHalves(head, stored, to);
  }
}

template <DType kType>
void Store(const KvView& kv, const StepSequence& sequence, int position, KvSlot slot,
           const float* k, const float* v) {
  const int head_dim = kv.layout.head_dim;
  const int page = position / kPageTokens;
  const int page_slot = position % kPageTokens;
  for (int head = 0; head < kv.layout.kv_heads; ++head) {
    const HeadPages<kType> pages(kv, sequence, slot, head);
    Stored<kType> key[kMaxHeadDim];
    ConvertHead<kType>(k + head * head_dim, head_dim, key, pages.KeyScales(page) + page_slot);
    Stored<kType>* keys = pages.Keys(page) + page_slot;
    for (int i = 0; i < head_dim; ++i) keys[i * kPageTokens] = key[i];
    ConvertHead<kType>(v + head * head_dim, head_dim,
                       pages.Values(page) + page_slot * pages.value_stride(),
                       pages.ValueScales(page) + page_slot);
  }
}

}  // namespace

void RopeAndStore(const Step& step, const StepSequence& sequence, int token, KvSlot slot,
                  const Rope& rope, Rows q, Rows k, Rows v) {
  const int row = sequence.first_row + token;
  if (const int pairs = rope.angles.width / 2; pairs > 0) {
    const auto rotate = rope.pairing == RopePairing::kNeighbours
                            ? RotateHeads<RopePairing::kNeighbours>
                            : RotateHeads<RopePairing::kHalves>;
    if (sequence.dropped > 0) {
      std::memcpy(rope.kept_q[row], q[row], q.width * sizeof(float));
      rotate(rope.kept_angles[row], pairs, step.kv.layout.head_dim, q.width, rope.kept_q[row]);
    }
    for (const Rows& x : {q, k}) {
      rotate(rope.angles[row], pairs, step.kv.layout.head_dim, x.width, x[row]);
    }
  }
  if (k.width == 0) return;
  WithKvType(step.kv.layout.type, [&](auto type) RW_INLINE_LAMBDA {
    Store<type>(step.kv, sequence, sequence.offset + token, slot, k[row], v[row]);
  });
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
