// All inline PTX. A host compiler sees only declarations, which tests/simt defines.
//
// In the fragment layouts below, lane = 4 * g + t.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace ropewalk::kernels::cuda::inline common {

struct alignas(16) Words4 {
  uint32_t w[4];
};

#if defined(__CUDACC__)
#define RW_PTX(...) \
  {                 \
    __VA_ARGS__;    \
  }
#define RW_PTX_FUNCTION __device__ __forceinline__
#else
#define RW_PTX(...) ;
#define RW_PTX_FUNCTION
#endif

// clang-format off

// c[16][8] += a[16][32] * b[32][8], in signed bytes.
// a[i]: row g + 8 * (i % 2), k from 4t + 16 * (i / 2).  b0, b1: column g, k from 4t and 4t + 16.
// c[i]: row g + 8 * (i / 2), column 2t + i % 2.
RW_PTX_FUNCTION void MmaBytes32(int32_t (&c)[4], const Words4& a, uint32_t b0, uint32_t b1) RW_PTX(
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a.w[0]), "r"(a.w[1]), "r"(a.w[2]), "r"(a.w[3]), "r"(b0), "r"(b1)))

// The first half of the above: k below 16.
RW_PTX_FUNCTION void MmaBytes16(int32_t (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) RW_PTX(
  asm volatile("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a0), "r"(a1), "r"(b)))

// c[16][8] += a[16][16] * b[16][8], in halves. Each generation rounds in its own way, so all must be
// integers, and the magnitudes of a sum's terms must add up to less than 2^24.
// a[i]: row g + 8 * (i % 2), k from 2t + 8 * (i / 2).  b0, b1: column g, k from 2t and 2t + 8.
RW_PTX_FUNCTION void MmaHalves(float (&c)[4], const Words4& a, uint32_t b0, uint32_t b1) RW_PTX(
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a.w[0]), "r"(a.w[1]), "r"(a.w[2]), "r"(a.w[3]), "r"(b0), "r"(b1)))

// Sixteen aligned bytes of global memory that this kernel does not write. It is volatile so that it
// is never moved out from under the condition that makes its address valid.
RW_PTX_FUNCTION Words4 Load16(const void* from) RW_PTX(
  Words4 v;
  asm volatile("ld.global.nc.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.w[0]), "=r"(v.w[1]), "=r"(v.w[2]), "=r"(v.w[3]) : "l"(from));
  return v)

// A float that another block of this kernel wrote, and so is not taken from this SM's cache.
RW_PTX_FUNCTION float LoadFresh(const float* from) RW_PTX(return __ldcg(from))
RW_PTX_FUNCTION int32_t LoadFresh(const int32_t* from) RW_PTX(return __ldcg(from))

// Asks for a line of global memory to be brought into the second-level cache.
RW_PTX_FUNCTION void PrefetchLine(const void* from) RW_PTX(
  asm volatile("prefetch.global.L2 [%0];" :: "l"(from)))

// Every lane gets the result.
RW_PTX_FUNCTION uint32_t WarpMax(uint32_t value) RW_PTX(return __reduce_max_sync(0xFFFFFFFF, value))
RW_PTX_FUNCTION int32_t WarpSum(int32_t value) RW_PTX(return __reduce_add_sync(0xFFFFFFFF, value))

// Starts to copy sixteen aligned bytes from global to shared memory.
RW_PTX_FUNCTION void StartCopy16(void* to, const void* from) RW_PTX(
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
               :: "r"(static_cast<uint32_t>(__cvta_generic_to_shared(to))), "l"(from) : "memory"))

// Waits for this thread's copies. Other threads see them after a barrier.
RW_PTX_FUNCTION void WaitForCopies() RW_PTX(asm volatile("cp.async.wait_all;" ::: "memory"))

// Makes one group of the copies that this thread has started since the last.
RW_PTX_FUNCTION void CloseCopyGroup() RW_PTX(asm volatile("cp.async.commit_group;" ::: "memory"))

// Waits for all of this thread's groups but the latest.
RW_PTX_FUNCTION void WaitForEarlierGroups() RW_PTX(asm volatile("cp.async.wait_group 1;" ::: "memory"))

RW_PTX_FUNCTION float FromHalf(uint16_t half) RW_PTX(
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value)

// Rounds to nearest even. PTX puts its first operand in the upper half.
RW_PTX_FUNCTION uint32_t ToHalves(float low, float high) RW_PTX(
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair)

// The block's shared memory, of which the launch asked for `bytes`.
RW_PTX_FUNCTION void* SharedBytes([[maybe_unused]] size_t bytes) RW_PTX(
  extern __shared__ Words4 shared_memory[];
  return shared_memory)

// clang-format on

#undef RW_PTX
#undef RW_PTX_FUNCTION

}  // namespace ropewalk::kernels::cuda::inline common
