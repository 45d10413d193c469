// Where one head of one sequence lies in the GPU's KV cache.
#pragma once

#include "kernels/cuda/device.h"
#include "kernels/cuda/ops.h"

namespace ropewalk::cuda {

// A page's keys are [slot][dimension] and its values [dimension][slot]. In both of attention's
// products the summed index is then contiguous, and one 16-byte load feeds two tensor-core steps.
template <typename Stored>
struct HeadPage {
  // `page` counts from the start of the sequence whose table starts at `table`.
  RW_DEVICE HeadPage(const KvLayer& kv, int table, int page, int kv_head)
      : keys(reinterpret_cast<Stored*>(kv.first_head + kv.pages[table + page] * kv.page_bytes +
                                       kv_head * kv.head_bytes)),
        values(keys + kPageTokens * kv.stored_dim) {}

  Stored* keys;
  Stored* values;
};

}  // namespace ropewalk::cuda
