// Where one head of one sequence lies in the GPU's KV cache.
#pragma once

#include "kernels/cuda/common/warp.h"
#include "kernels/cuda/model/ops.h"

namespace ropewalk::kernels::cuda::model {

// The page that holds `position`, which the run has not dropped.
template <DType kType>
RW_DEVICE HeadPage<kType> PageAt(const KvLayer& kv, const RunPlace& run, int position,
                                 int kv_head) {
  const int entry = (position < run.kept ? position : position - run.dropped) / kPageTokens;
  const int64_t offset = kv.pages[run.table + entry] * kv.page_bytes;
  return HeadPage<kType>::At(kv.codes + offset + int64_t{kv_head} * kv.head_code_bytes,
                             kv.scales + offset + int64_t{kv_head} * kv.head_scale_bytes,
                             kv.stored_dim / 32);
}

}  // namespace ropewalk::kernels::cuda::model
