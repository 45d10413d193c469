// Collectives among GPUs, by NCCL.
#pragma once

#include <span>
#include <vector>

#include "kernels/tensor/heavy/gpu_kernels.h"
#include "runtime/tensor/tensor.h"

namespace ropewalk::tensor {

// The inputs have one spec, and each result is on its input's device. kGather stacks them along a
// new first axis. It is Unavailable if they are not each on a GPU of its own, if NCCL cannot be
// loaded, or if it lacks the reduction; nothing has been done then, and copies will serve instead.
StatusOr<std::vector<Tensor>> CollectOnGpus(Collective kind, std::span<const Tensor> inputs);

}  // namespace ropewalk::tensor
