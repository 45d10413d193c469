// LayerNorm and RmsNorm. A block takes one run of values, and a thread one lane of their sums.
#include <algorithm>

#include "kernels/cuda/model/prepare.h"

namespace ropewalk::kernels::cuda::model {
namespace {

struct Params {
  NormOp op;
  Preparation into;
  bool operator==(const Params&) const = default;
};

__global__ void __launch_bounds__(kLongSumLanes) NormKernel(Params params) {
  const NormOp& p = params.op;
  const int size = p.norm.size;
  const int threads = blockDim.x;
  const float* x = p.x[blockIdx.x] + blockIdx.y * size;
  const Rows out = {p.out.data + blockIdx.y * size, p.out.count, p.out.width};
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
  const auto normed = [&](int i) {
    const float value = (x[i] - mean) * scale * p.norm.weight[i];
    return p.norm.bias != nullptr ? value + p.norm.bias[i] : value;
  };
  if (!params.into.forms.any()) {
    for (int i = Thread(); i < size; i += threads) out[blockIdx.x][i] = normed(i);
    return;
  }
  for (int chunk = Warp(); chunk * kChunkColumns < size; chunk += threads / kWarp) {
    const InputChunk values(out, blockIdx.x, chunk, normed);
    values.Store();
    values.Prepare(params.into);
  }
}

}  // namespace

KernelLaunch Normalize(const NormOp& op, const Preparation& into) {
  const Grid grid = {op.x.count, op.x.width / op.norm.size};
  const int threads = std::min(RoundUp(op.norm.size, kWarp), kLongSumLanes);
  return {{"norm", {}, op.x.count, op.x.width},
          NormKernel,
          grid,
          threads,
          Params{op, into},
          sizeof(LongSumSlots)};
}

}  // namespace ropewalk::kernels::cuda::model
