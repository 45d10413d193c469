// Small pieces that the kernels share.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cuda/common/ptx.h"
#include "kernels/ops/operands.h"

#define RW_DEVICE __device__ __forceinline__

namespace ropewalk::kernels::cuda::inline common {

inline constexpr int kWarp = 32;
inline constexpr uint32_t kAllLanes = 0xFFFFFFFF;

RW_DEVICE int Thread() { return static_cast<int>(threadIdx.x); }
RW_DEVICE int Lane() { return Thread() % kWarp; }
RW_DEVICE int Warp() { return Thread() / kWarp; }

template <typename Layout>
RW_DEVICE Layout& Shared() {
  return *static_cast<Layout*>(SharedBytes(sizeof(Layout)));
}

template <typename T>
RW_DEVICE T Min(T a, T b) {
  return b < a ? b : a;
}

struct Plus {
  template <typename T>
  RW_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  template <typename T>
  RW_DEVICE T operator()(T a, T b) const {
    return a < b ? b : a;
  }
  RW_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Combines each aligned run of kLanes lanes in a fixed tree. Every lane gets its run's result.
template <int kLanes = kWarp, typename T, typename Combine>
RW_DEVICE T WarpReduce(T value, Combine combine) {
  RW_UNROLL
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// Every thread gets the result. `slots` is shared memory, with room for a value from each warp.
template <typename T, typename Combine>
RW_DEVICE T BlockReduce(T value, Combine combine, T* slots) {
  value = WarpReduce(value, combine);
  if (Lane() == 0) slots[Warp()] = value;
  __syncthreads();
  value = slots[0];
  for (int warp = 1; warp < static_cast<int>(blockDim.x) / kWarp; ++warp) {
    value = combine(value, slots[warp]);
  }
  // The next reduction must not overwrite slots that are still being read.
  __syncthreads();
  return value;
}

// e^x to about one unit in the last place. It is 0 below -87, level above 88, and NaN for NaN.
RW_DEVICE float Exp(float x) {
  const float bounded = x > 88.0F ? 88.0F : x;
  const float shifted = fmaf(bounded, kLog2E, kExpRounder);
  const float power = shifted - kExpRounder;
  const float rest = fmaf(power, kMinusLn2Low, fmaf(power, kMinusLn2High, bounded));
  float series = InverseFactorial(kExpDegree);
  RW_UNROLL
  for (int k = kExpDegree - 1; k >= 0; --k) series = fmaf(series, rest, InverseFactorial(k));
  return x < -87.0F ? 0.0F : series * __uint_as_float(__float_as_uint(shifted) << 23);
}

// Too large a value becomes the largest half, not infinity.
RW_DEVICE uint32_t ToFiniteHalves(float low, float high) {
  const auto bound = [](float x) {
    return fabsf(x) > kLargestHalf ? copysignf(kLargestHalf, x) : x;
  };
  return ToHalves(bound(low), bound(high));
}

// Half `index` of an array of words.
RW_DEVICE float HalfAt(const uint32_t* words, int index) {
  return FromHalf(static_cast<uint16_t>(words[index / 2] >> (index % 2 * 16)));
}

RW_DEVICE void Rotate(float& first, float& second, SinCos turn) {
  const float turned = fmaf(first, turn.cos, -(second * turn.sin));
  second = fmaf(first, turn.sin, second * turn.cos);
  first = turned;
}

}  // namespace ropewalk::kernels::cuda::inline common
