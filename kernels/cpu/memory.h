// The CPU's memory, which is in huge pages where it can be.
#pragma once

#include <cstdint>
#include <memory>

#include "base/status.h"
#include "kernels/ops/operands.h"

namespace ropewalk::kernels::cpu {

// Hands out zeroed memory. Buffers share slabs, because a huge page of its own for the tail of each
// weight would waste a megabyte a tensor. A slab is freed with its last buffer, and memory becomes
// resident when it is first touched.
class Arena {
 public:
  StatusOr<Buffer> Allocate(int64_t bytes);

 private:
  std::weak_ptr<std::byte> slab_;
  int64_t used_ = 0;
};

// Not cleared, and null if the system has none. Some large blocks are kept for reuse when they are
// freed: faulting fresh pages in takes longer than most ops take to fill them. At most `spare`
// bytes stay kept beside the new block.
Buffer AllocateRecycled(int64_t bytes, int64_t spare);

}  // namespace ropewalk::kernels::cpu
