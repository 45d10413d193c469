// The noise bits of many groups of tokens at once, and their bounds.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/simd/vectors.h"
#include "kernels/ops/sampling.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

// A Philox word takes the low half of a 64-bit lane, where the multiply reads it. The high half
// holds anything.
class GroupNoise {
 public:
  // Independent runs of the generator, enough to hide the latency of its multiplies.
  static constexpr int kChains = kRegisters == 16 ? 2 : 4;
  static constexpr int kGroups = kChains * 2 * kLanes;

  HWY_INLINE explicit GroupNoise(const SampleTask& task)
      : output_index_(task.output_index), choice_(task.choice) {
    for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
      keys_[round][0] = static_cast<uint32_t>(task.seed) + round * kPhiloxKeyStep0;
      keys_[round][1] = static_cast<uint32_t>(task.seed >> 32) + round * kPhiloxKeyStep1;
    }
  }

  // The bits of kGroups groups, from `first` on, which is a multiple of 4.
  HWY_INLINE void Fill(int first, uint32_t* noise) const {
    Words x[kChains][4];
    RW_UNROLL
    for (int c = 0; c < kChains; ++c) {
      x[c][0] = hn::Add(hn::LoadU(kU32, kRuns.data()), hn::Set(kU32, first / 4 + c * kLanes / 2));
      x[c][1] = hn::Set(kU32, output_index_);
      x[c][2] = hn::Set(kU32, choice_);
      x[c][3] = hn::Set(kU32, static_cast<uint32_t>(NoiseOf::kGroup));
    }
    RW_UNROLL
    for (int round = 0; round < kPhiloxRounds; ++round) {
      RW_UNROLL
      for (int c = 0; c < kChains; ++c) Round(keys_[round], x[c]);
    }
    RW_UNROLL
    for (int c = 0; c < kChains; ++c) {
      const auto front = hn::BitCast(kU64, hn::OddEven(hn::Shuffle2301(x[c][1]), x[c][0]));
      const auto back = hn::BitCast(kU64, hn::OddEven(hn::Shuffle2301(x[c][3]), x[c][2]));
      uint32_t* out = noise + c * 2 * kLanes;
      hn::Store(hn::BitCast(kU32, hn::InterleaveLower(kU64, front, back)), kU32, out);
      hn::Store(hn::BitCast(kU32, hn::InterleaveUpper(kU64, front, back)), kU32, out + kLanes);
    }
  }

  // GroupNoiseBound, for each lane.
  HWY_INLINE static Floats Bound(Words bits) {
    const Words rest = hn::ShiftRight<1>(hn::Not(hn::Or(bits, hn::Set(kU32, kNoiseGroup - 1))));
    const Ints rough_log = hn::BitCast(kI32, hn::ConvertTo(kF32, hn::BitCast(kI32, rest)));
    return hn::NegMulAdd(hn::ConvertTo(kF32, rough_log), hn::Set(kF32, kNoiseBoundSlope),
                         hn::Set(kF32, kNoiseBoundBase + kLogNoiseGroup));
  }

 private:
  static constexpr hn::ScalableTag<uint64_t> kU64{};

  // Interleaving stays within 128 bits, so this order of runs leaves the groups in theirs.
  static constexpr std::array<uint32_t, kLanes> kRuns = [] {
    std::array<uint32_t, kLanes> runs{};
    for (int lane = 0; lane < kLanes; lane += 2) runs[lane] = lane / 4 + lane % 4 / 2 * kLanes / 4;
    return runs;
  }();

  HWY_INLINE static void Round(const uint32_t (&key)[2], Words (&x)[4]) {
    const Words product0 = hn::BitCast(kU32, hn::MulEven(x[0], hn::Set(kU32, kPhiloxFactor0)));
    const Words product1 = hn::BitCast(kU32, hn::MulEven(x[2], hn::Set(kU32, kPhiloxFactor1)));
    x[0] = hn::Xor3(hn::Shuffle2301(product1), x[1], hn::Set(kU32, key[0]));
    x[1] = product1;
    x[2] = hn::Xor3(hn::Shuffle2301(product0), x[3], hn::Set(kU32, key[1]));
    x[3] = product0;
  }

  uint32_t output_index_;
  uint32_t choice_;
  uint32_t keys_[kPhiloxRounds][2];
};

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
