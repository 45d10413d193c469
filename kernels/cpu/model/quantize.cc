// Turns a token's activations into int8 blocks.
#include <cfloat>
#include <cstdint>

#include "kernels/cpu/simd/dot.h"
#include "kernels/cpu/simd/entry_points.h"
#include "kernels/cpu/simd/sums.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

// Blocks that share the work across lanes, and the divisions.
constexpr int kRunBlocks = HWY_MIN(kLanes, kChunkBlocks);

// Lane b of the result combines all lanes of vectors[b], which are used up.
template <typename Combine>
HWY_INLINE Ints CombineEach(Ints (&vectors)[kRunBlocks], Combine combine) {
  CombineRuns<kLanes, kRunBlocks>(vectors, combine);
  return vectors[0];
}

// The largest magnitude in each block. Compared as integers, so that a NaN wins and reaches the
// output through the scale.
HWY_INLINE Floats Magnitudes(const float* values, int blocks) {
  Ints largest[kRunBlocks];
  RW_UNROLL
  for (int b = 0; b < kRunBlocks; ++b) {
    largest[b] = hn::Zero(kI32);
    if (b >= blocks) continue;
    RW_UNROLL
    for (int i = 0; i < 32; i += kLanes) {
      const Floats magnitude = hn::Abs(hn::Load(kF32, values + 32 * b + i));
      largest[b] = hn::Max(largest[b], hn::BitCast(kI32, magnitude));
    }
  }
  return hn::BitCast(kF32, CombineEach(largest, Larger()));
}

// Of every four codes, the front two are summed in the low 16 bits, and the back two above them.
HWY_INLINE void SetSums(const int32_t (&half_sums)[2], ActivationBlock& out) {
  int32_t all_front = 0;
  int32_t all_back = 0;
  RW_UNROLL
  for (int half = 0; half < 2; ++half) {
    const int32_t front = static_cast<int16_t>(half_sums[half]);
    const int32_t back = (half_sums[half] - front) >> 16;
    out.half_less_32[half] = DotStart(-32 * front, -32 * back);
    all_front += front;
    all_back += back;
  }
  out.less_8 = DotStart(-8 * all_front, -8 * all_back);
  out.less_16 = DotStart(-16 * all_front, -16 * all_back);
  out.less_128 = DotStart(-128 * all_front, -128 * all_back);
  out.plus_16 = 16 * (all_front + all_back);
  out.sum = out.scale * static_cast<float>(all_front + all_back);
}

HWY_INLINE void QuantizeRun(const float* values, int blocks, ActivationBlock* out) {
  const Floats magnitudes = Magnitudes(values, blocks);
  const auto invertible = hn::And(hn::Ge(magnitudes, hn::Set(kF32, kLeastScaledSize)),
                                  hn::Le(magnitudes, hn::Set(kF32, FLT_MAX)));
  const Floats top_code = hn::Set(kF32, kTopByteCode);
  alignas(64) float scales[kLanes];
  alignas(64) float inverses[kLanes];
  hn::Store(hn::Div(magnitudes, top_code), kF32, scales);
  hn::Store(hn::IfThenElseZero(invertible, hn::Div(top_code, magnitudes)), kF32, inverses);

  const hn::Rebind<int8_t, decltype(kI32)> bytes;
  const Ints places = hn::ShiftLeft<3>(hn::And(hn::Iota(kI32, 0), hn::Set(kI32, 2)));
  const Floats magic = hn::Set(kF32, kRounder);
  Ints sums[2][kRunBlocks];
  RW_UNROLL
  for (int b = 0; b < kRunBlocks; ++b) {
    sums[0][b] = sums[1][b] = hn::Zero(kI32);
    if (b >= blocks) continue;
    RW_UNROLL
    for (int i = 0; i < 32; i += kLanes) {
      const Floats shifted =
          hn::MulAdd(hn::Load(kF32, values + 32 * b + i), hn::Set(kF32, inverses[b]), magic);
      const Ints rounded = hn::Sub(hn::BitCast(kI32, shifted), hn::BitCast(kI32, magic));
      const Ints codes = inverses[b] > 0 ? rounded : hn::Zero(kI32);
      hn::StoreU(hn::DemoteTo(bytes, codes), bytes, out[b].codes + i);
      sums[i / 16][b] = hn::Add(sums[i / 16][b], hn::Shl(codes, places));
    }
  }

  alignas(64) int32_t half_sums[2][kLanes];
  hn::Store(CombineEach(sums[0], Plus()), kI32, half_sums[0]);
  hn::Store(CombineEach(sums[1], Plus()), kI32, half_sums[1]);
  RW_UNROLL
  for (int b = 0; b < blocks; ++b) {
    out[b].scale = scales[b];
    SetSums({half_sums[0][b], half_sums[1][b]}, out[b]);
  }
}

HWY_INLINE ActivationBlock* BlockOf(const MatMulInput& input, int row, int block) {
  return input.Blocks(block / kChunkBlocks, row) + block % kChunkBlocks;
}

// Other cores wrote these values, and have read the blocks that are to be replaced.
HWY_INLINE void PrefetchBlock(const MatMulInput& input, int row, int block) {
  __builtin_prefetch(input.x[row] + 32 * block);
  __builtin_prefetch(input.x[row] + 32 * block + 16);
  PrefetchToWrite(BlockOf(input, row, block));
}

}  // namespace

void QuantizeRow(const MatMulInput& whole_input, int row) {
  constexpr int kAhead = 32;
  const MatMulInput input = whole_input;  // a copy, which the stores cannot alias
  const int blocks = input.x.width / 32;
  // The next row is most likely this thread's too.
  const int fetchable = row + 1 < input.x.count ? 2 * blocks : blocks;
  for (int first = 0, fetched = 0; first < blocks; first += kRunBlocks) {
    for (; fetched < HWY_MIN(first + kAhead, fetchable); ++fetched) {
      const bool next_row = fetched >= blocks;
      PrefetchBlock(input, row + (next_row ? 1 : 0), fetched - (next_row ? blocks : 0));
    }
    WithConstant<kRunBlocks>(blocks - first, [&](auto count) RW_INLINE_LAMBDA {
      QuantizeRun(input.x[row] + 32 * first, count, BlockOf(input, row, first));
    });
  }
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
