// Where one head of one sequence lies in the GPU's KV cache.
#pragma once

#include "kernels/cuda/common/warp.h"
#include "kernels/cuda/model/ops.h"

namespace ropewalk::kernels::cuda::model {

// A page's keys are [slot][dimension] and its values [dimension][slot]. In both of attention's
// products the summed index is then contiguous, and one 16-byte load feeds two tensor-core steps.
// With Q8_0 the scales follow, for keys and then for values, as [run of 32 dimensions][slot].
template <typename Stored>
struct HeadPage {
  // The page that holds `position`, which the run has not dropped.
  RW_DEVICE HeadPage(const KvLayer& kv, const RunPlace& run, int position, int kv_head) {
    const int entry = (position < run.kept ? position : position - run.dropped) / kPageTokens;
    keys = reinterpret_cast<Stored*>(kv.first_head + kv.pages[run.table + entry] * kv.page_bytes +
                                     kv_head * kv.head_bytes);
    values = keys + kPageTokens * kv.stored_dim;
    key_scales = reinterpret_cast<uint16_t*>(values + kPageTokens * kv.stored_dim);
    value_scales = key_scales + kPageTokens * kv.stored_dim / 32;
  }

  Stored* keys;
  Stored* values;
  uint16_t* key_scales;
  uint16_t* value_scales;
};

}  // namespace ropewalk::kernels::cuda::model
