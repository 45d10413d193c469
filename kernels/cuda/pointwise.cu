// The small steps between a model's layers.
#include "kernels/cuda/epilogue.h"

namespace ropewalk::cuda {
namespace {

constexpr int kThreads = 256;

struct Params {
  Rows x, y;
  Pointwise change;
  bool operator==(const Params&) const = default;
};

__global__ void PointwiseKernel(Params p) {
  const int column = blockIdx.y * kThreads + Thread();
  if (column >= p.x.width) return;
  float& x = p.x[blockIdx.x][column];
  const float constant = p.change.constant;
  const auto y = [&] {
    return p.y[blockIdx.x][p.y.width == 1 ? 0 : p.change.first_column + column];
  };
  switch (p.change.op) {
    case Pointwise::kScale:
      x *= constant;
      break;
    case Pointwise::kSoftCap: {
      const float fall = Exp(fabsf(x) * (-2 / constant));
      x = copysignf(constant * (1 - fall) / (1 + fall), x);
      break;
    }
    case Pointwise::kAddScaled:
      x = fmaf(y(), constant, x);
      break;
    case Pointwise::kMultiply:
      x *= y();
      break;
    case Pointwise::kTimesSigmoid:
      x = TimesSigmoid(x, y());
      break;
  }
}

}  // namespace

KernelLaunch Change(Rows x, const Pointwise& change, Rows y) {
  return {{"pointwise", {}, x.count, x.width},
          PointwiseKernel,
          {x.count, DivideUp(x.width, kThreads)},
          kThreads,
          Params{x, y, change}};
}

}  // namespace ropewalk::cuda
