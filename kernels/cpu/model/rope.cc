// Rotates one token's query and key, and writes its key and value to the cache.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/cpu/model/kv_pages.h"
#include "kernels/cpu/model/wide_codes.h"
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

// Returns the scale.
HWY_INLINE float ToValueCodes(const PaddedValues& x, int16_t* codes) {
  // Compared as integers, so that a NaN wins.
  Ints largest = hn::Zero(kI32);
  for (int i = 0; i < x.size(); i += kLanes) {
    largest = hn::Max(largest, hn::BitCast(kI32, hn::Abs(x.From(i))));
  }
  const CodeScale scale =
      ScaleToFit(hn::GetLane(hn::BitCast(kF32, hn::MaxOfLanes(kI32, largest))), kTopValueCode);
  if (scale.inverse == 0) {
    std::fill_n(codes, x.size(), 0);
  } else {
    StoreCodes(x.size(), codes,
               [&](int i) RW_INLINE_LAMBDA { return ShiftedCode(x.From(i), scale.inverse); });
  }
  return scale.scale;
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

// `scales` is the slot's first.
template <DType kType, bool kIsKey>
HWY_INLINE void StoreHead(const PaddedValues& x, int slot, typename HeadPage<kType>::Code* to,
                          typename HeadPage<kType>::Scale* scales) {
  using Page = HeadPage<kType>;
  typename Page::Code codes[kMaxHeadDim];
  if constexpr (Page::kExact) {
    std::copy_n(x.data(), x.size(), codes);
  } else if constexpr (Page::kScaledRuns) {
    for (int i = 0; i < x.size(); i += 32) {
      scales[Page::ScalesOf(i / 32)] = ToCodes(x.data() + i, codes + i);
    }
  } else {
    *scales = kIsKey ? ToWideCodes(x, codes) : ToValueCodes(x, codes);
  }
  const auto index = kIsKey ? Page::KeyIndex : Page::ValueIndex;
  for (int first = 0; first < x.size(); first += 32) {
    typename Page::Code* run = to + index(slot, first);
    RW_UNROLL
    for (int i = 0; i < 32; ++i) run[index(0, i)] = codes[first + i];
  }
}

template <DType kType>
void Store(const KvView& kv, const StepSequence& sequence, int position, KvSlot slot,
           const float* k, const float* v) {
  const int head_dim = kv.layout.head_dim;
  const int page_slot = position % kPageTokens;
  for (int head = 0; head < kv.layout.kv_heads; ++head) {
    const HeadPage<kType> page =
        HeadPages<kType>(kv, sequence, slot, head).At(position / kPageTokens);
    StoreHead<kType, true>({k + head * head_dim, head_dim}, page_slot, page.keys,
                           page.key_scales + page_slot);
    StoreHead<kType, false>({v + head * head_dim, head_dim}, page_slot, page.values,
                            page.value_scales + page_slot);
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
