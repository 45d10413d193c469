// Collectives among this process's GPUs, by NCCL.
#pragma once

#include <cuda_runtime.h>

#include <span>

#include "kernels/tensor/heavy/gpu_kernels.h"

// It is no part of the CUDA Toolkit, so a build may lack it.
#if __has_include(<nccl.h>)
#include <nccl.h>
#define ROPEWALK_HAS_NCCL
#endif

namespace ropewalk::cuda {

#if defined(ROPEWALK_HAS_NCCL)

struct NcclFunctions {
  ncclResult_t (*init_all)(ncclComm_t* communicators, int count, const int* devices);
  ncclResult_t (*group_start)();
  ncclResult_t (*group_end)();
  ncclResult_t (*all_reduce)(const void* from, void* to, size_t count, ncclDataType_t, ncclRedOp_t,
                             ncclComm_t, cudaStream_t);
  ncclResult_t (*all_gather)(const void* from, void* to, size_t count, ncclDataType_t, ncclComm_t,
                             cudaStream_t);
};

StatusOr<NcclFunctions> LoadNccl();

#endif

struct Rank {
  int device;
  cudaStream_t stream;
  const void* from;
  void* to;
};

// See HeavyKernels::Collect. Thread-safe.
Status Collect(tensor::Collective kind, tensor::Type type, int64_t count,
               std::span<const Rank> ranks);

}  // namespace ropewalk::cuda
