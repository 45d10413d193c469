// Times the CUDA backend's kernels, and a whole model with seeded Q4_K_M-like weights.
#pragma once

#include "base/status.h"

namespace ropewalk {

struct ReportShape {
  int layers, width, hidden, heads, kv_heads, head_dim, vocab_size;
  int prompt_tokens, output_tokens, long_context;
  int streams;
  // Kernels take turns on this many bytes of weights, so that none stays in the cache.
  int64_t rotation_bytes;
};

// Llama 3 8B.
inline constexpr ReportShape kEightBillionShape = {32,     4096, 14336, 32,   8,  128,
                                                   128256, 512,  128,   8192, 16, 512 << 20};

// `peak_bandwidth` is in bytes a second.
Status PrintGpuReport(const ReportShape& shape, double peak_bandwidth);

}  // namespace ropewalk
