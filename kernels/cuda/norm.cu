// LayerNorm and RmsNorm. A block takes one run of values, and its size depends on the run's alone.
#include <algorithm>

#include "kernels/cuda/device.h"
#include "kernels/cuda/ops.h"

namespace ropewalk::cuda {
namespace {

constexpr int kMaxThreads = 1024;

struct Params {
  Rows x, out;
  Norm norm;
  bool operator==(const Params&) const = default;
};

struct Slots {
  float values[kMaxThreads / kWarp];
};

__global__ void __launch_bounds__(kMaxThreads) NormKernel(Params p) {
  const int size = p.norm.size;
  const int threads = blockDim.x;
  const float* x = p.x[blockIdx.x] + blockIdx.y * size;
  float* out = p.out[blockIdx.x] + blockIdx.y * size;
  float* slots = Shared<Slots>().values;

  float mean = 0;
  if (p.norm.centered) {
    for (int i = Thread(); i < size; i += threads) mean += x[i];
    mean = BlockReduce(mean, Plus(), slots) / static_cast<float>(size);
  }
  float squares = 0;
  for (int i = Thread(); i < size; i += threads) squares = fmaf(x[i] - mean, x[i] - mean, squares);
  const float variance = BlockReduce(squares, Plus(), slots) / static_cast<float>(size);
  const float scale = 1 / sqrtf(variance + p.norm.epsilon);
  for (int i = Thread(); i < size; i += threads) {
    const float value = (x[i] - mean) * scale * p.norm.weight[i];
    out[i] = p.norm.bias != nullptr ? value + p.norm.bias[i] : value;
  }
}

}  // namespace

KernelLaunch Normalize(Rows x, const Norm& norm, Rows out) {
  const int threads = std::min(RoundUp(DivideUp(norm.size, 4), kWarp), kMaxThreads);
  return {{"norm", {}, x.count, x.width}, NormKernel,   {x.count, x.width / norm.size}, threads,
          Params{x, out, norm},           sizeof(Slots)};
}

}  // namespace ropewalk::cuda
