// Turns a token's activations into int8 blocks.
#include <bit>
#include <cfloat>
#include <cstdint>

#include "kernels/cpu/simd/dot.h"
#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::HWY_NAMESPACE {
namespace {

HWY_INLINE void QuantizeBlock(const float* values, ActivationBlock& out) {
  constexpr int kVectors = 32 / kLanes;
  // Compared as integers, so that a NaN wins and reaches the output through the scale.
  Ints largest = hn::Zero(kI32);
  RW_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    largest = hn::Max(largest, hn::BitCast(kI32, hn::Abs(hn::Load(kF32, values + v * kLanes))));
  }
  const auto magnitude = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kI32, largest)));
  out.scale = magnitude / 127;
  const bool invertible = magnitude >= 0x1p-100F && magnitude <= FLT_MAX;
  const Floats inverse = hn::Set(kF32, invertible ? 127 / magnitude : 0.0F);

  const hn::Rebind<int8_t, decltype(kI32)> bytes;
  Ints half_sums[2] = {hn::Zero(kI32), hn::Zero(kI32)};
  RW_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
    const Floats magic = hn::Set(kF32, 0x1.8p23F);
    const Floats shifted = hn::MulAdd(hn::Load(kF32, values + v * kLanes), inverse, magic);
    const Ints codes = hn::Sub(hn::BitCast(kI32, shifted), hn::BitCast(kI32, magic));
    const Ints kept = invertible ? codes : hn::Zero(kI32);
    hn::StoreU(hn::DemoteTo(bytes, kept), bytes, out.codes + v * kLanes);
    half_sums[v * kLanes / 16] = hn::Add(half_sums[v * kLanes / 16], kept);
  }

  // The sums of the front two and the back two of every four codes.
  int32_t front[2] = {};
  int32_t back[2] = {};
  RW_UNROLL
  for (int half = 0; half < 2; ++half) {
    int32_t lanes[kLanes];
    hn::StoreU(half_sums[half], kI32, lanes);
    RW_UNROLL
    for (int i = 0; i < kLanes; ++i) (i % 4 < 2 ? front : back)[half] += lanes[i];
    out.half_less_32[half] = DotStart(-32 * front[half], -32 * back[half]);
  }
  const int32_t all_front = front[0] + front[1];
  const int32_t all_back = back[0] + back[1];
  out.less_8 = DotStart(-8 * all_front, -8 * all_back);
  out.less_16 = DotStart(-16 * all_front, -16 * all_back);
  out.less_128 = DotStart(-128 * all_front, -128 * all_back);
  out.sum = out.scale * static_cast<float>(all_front + all_back);
}

}  // namespace

void QuantizeRow(const MatMulInput& input, int row) {
  const float* values = input.x[row];
  for (int block = 0; block < input.x.width / 32; ++block) {
    QuantizeBlock(values + 32 * block,
                  input.Chunk(block / kChunkBlocks, row)[block % kChunkBlocks]);
  }
}

}  // namespace ropewalk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
