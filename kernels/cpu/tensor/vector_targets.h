// Only functions with one of these use the wider instructions, so no other code can come to depend
// on them.
#pragma once

#if defined(__x86_64__)
#define RW_BASE_VECTORS [[gnu::flatten, gnu::target("avx2,fma,bmi,bmi2")]]
#define RW_WIDE_VECTORS \
  [[gnu::flatten, gnu::target("avx2,fma,bmi,bmi2,avx512f,avx512vl,avx512dq,avx512bw")]]
#else
#define RW_BASE_VECTORS [[gnu::flatten]]
#define RW_WIDE_VECTORS [[gnu::flatten]]
#endif
