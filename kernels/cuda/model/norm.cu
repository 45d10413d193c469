// LayerNorm and RmsNorm. A block takes one run of values, and a thread one lane of their sums.
#include <algorithm>

#include "kernels/cuda/common/warp.h"
#include "kernels/cuda/model/ops.h"

namespace ropewalk::kernels::cuda::model {
namespace {

__global__ void __launch_bounds__(kLongSumLanes) NormKernel(NormOp p) {
  const int size = p.norm.size;
  const int threads = blockDim.x;
  const float* x = p.x[blockIdx.x] + blockIdx.y * size;
  float* out = p.out[blockIdx.x] + blockIdx.y * size;
  LongSumSlots& slots = Shared<LongSumSlots>();

  float mean = 0;
  if (p.norm.centered) {
    for (int i = Thread(); i < size; i += threads) mean += x[i];
    mean = LongSum(mean, slots) / static_cast<float>(size);
  }
  float squares = 0;
  for (int i = Thread(); i < size; i += threads) squares += (x[i] - mean) * (x[i] - mean);
  const float variance = LongSum(squares, slots) / static_cast<float>(size);
  const float scale = 1 / sqrtf(variance + p.norm.epsilon);
  for (int i = Thread(); i < size; i += threads) {
    const float value = (x[i] - mean) * scale * p.norm.weight[i];
    out[i] = p.norm.bias != nullptr ? value + p.norm.bias[i] : value;
  }
}

}  // namespace

template <>
KernelLaunch LaunchOf(const NormOp& op) {
  const Grid grid = {op.x.count, op.x.width / op.norm.size};
  const int threads = std::min(RoundUp(op.norm.size, kWarp), kLongSumLanes);
  return {
      {"norm", {}, op.x.count, op.x.width}, NormKernel, grid, threads, op, sizeof(LongSumSlots)};
}

}  // namespace ropewalk::kernels::cuda::model
