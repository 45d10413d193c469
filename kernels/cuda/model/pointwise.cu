// The small steps between a model's layers.
#include "kernels/cuda/model/epilogue.h"

namespace ropewalk::kernels::cuda::model {
namespace {

constexpr int kThreads = 256;

__global__ void PointwiseKernel(PointwiseOp p) {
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

KernelLaunch ApplyPointwise(const PointwiseOp& op) {
  const Grid grid = {op.x.count, DivideUp(op.x.width, kThreads)};
  return {{"pointwise", {}, op.x.count, op.x.width}, PointwiseKernel, grid, kThreads, op};
}

}  // namespace ropewalk::kernels::cuda::model
