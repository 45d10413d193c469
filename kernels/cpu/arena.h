#pragma once

#include <cstdint>

#include "base/status.h"
#include "kernels/backend.h"

namespace ropewalk {

// Hands out zeroed memory in huge pages. Buffers share slabs, because a huge page of its own for
// the tail of each weight would waste a megabyte a tensor. A slab is freed with its last buffer,
// and memory becomes resident when it is first touched.
class Arena {
 public:
  StatusOr<Buffer> Allocate(int64_t bytes);

 private:
  Buffer slab_;
  int64_t used_ = 0;
};

}  // namespace ropewalk
