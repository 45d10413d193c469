// Small pieces that the kernels share.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cuda/common/ptx.h"
#include "kernels/numeric/rounding.h"
#include "kernels/ops/operands.h"

#define RW_DEVICE __device__ __forceinline__

// For a kernel. The attribute came with CUDA 12.4.
#if defined(__CUDACC__) && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1204
#define RW_MOST_REGISTERS(count) __maxnreg__(count)
#else
#define RW_MOST_REGISTERS(count)
#endif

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

// Combines each aligned run of kLanes lanes as AddInPairs does. Every lane gets its run's result.
template <int kLanes = kWarp, typename T, typename Combine>
RW_DEVICE T WarpReduce(T value, Combine combine) {
  RW_UNROLL
  for (int distance = 1; distance < kLanes; distance *= 2) {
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

// Each of `blocks` blocks calls this once, with all its threads. The last to do so can then read
// with LoadFresh what they all wrote before. The counter is 0 before and after. It overwrites the
// first word of shared memory.
RW_DEVICE bool ArrivesLast(uint32_t& counter, int blocks) {
  __threadfence();
  __syncthreads();
  auto& earlier = Shared<uint32_t>();
  if (Thread() == 0) {
    earlier = atomicInc(&counter, blocks - 1);
    __threadfence();
  }
  __syncthreads();
  return static_cast<int>(earlier) == blocks - 1;
}

struct LongSumSlots {
  float values[kLongSumLanes / kWarp];
};

// AddInPairs of a block's values, which has at most kLongSumLanes threads. Each gets the result.
RW_DEVICE float LongSum(float value, LongSumSlots& slots) {
  constexpr int kWarps = kLongSumLanes / kWarp;
  value = WarpReduce(value, Plus());
  if (Lane() == 0) slots.values[Warp()] = value;
  __syncthreads();
  float sums[kWarps];
  RW_UNROLL
  for (int i = 0; i < kWarps; ++i) {
    sums[i] = i * kWarp < static_cast<int>(blockDim.x) ? slots.values[i] : 0;
  }
  __syncthreads();
  return AddInPairs<kWarps>(sums);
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
