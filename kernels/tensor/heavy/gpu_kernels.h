// What a GPU adds to heavy::Kernels. This header needs no CUDA Toolkit.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/tensor/heavy/kernels.h"
#include "kernels/tensor/type.h"

namespace ropewalk::tensor {

enum class Collective { kSum, kProduct, kMin, kMax, kGather };

class HeavyKernels : public heavy::Kernels {
 public:
  struct Member {
    HeavyKernels* gpu;
    const void* from;
    void* to;
  };

  // Queues one NCCL collective on each member's stream. Their GPUs differ, and each gives `count`
  // elements. It is Unavailable, with nothing queued, if NCCL is missing or would not give the
  // result that the ops do.
  virtual Status Collect(Collective kind, Type type, int64_t count,
                         std::span<const Member> members) = 0;
};

}  // namespace ropewalk::tensor
