// The small steps between a model's layers.
#include <algorithm>

#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats Changed(const Pointwise& change, Floats x, Floats y) {
  const Floats constant = hn::Set(kF32, change.constant);
  const Floats one = hn::Set(kF32, 1.0F);
  switch (change.op) {
    case Pointwise::kScale:
      return hn::Mul(x, constant);
    case Pointwise::kSoftCap: {
      const Floats fall = Exp(hn::Mul(hn::Abs(x), hn::Set(kF32, -2 / change.constant)));
      return hn::CopySign(hn::Div(hn::Mul(constant, hn::Sub(one, fall)), hn::Add(one, fall)), x);
    }
    case Pointwise::kAddScaled:
      return hn::MulAdd(y, constant, x);
    case Pointwise::kMultiply:
      return hn::Mul(x, y);
    case Pointwise::kTimesSigmoid:
      return TimesSigmoid(x, y);
  }
  return x;
}

}  // namespace

template <>
void MapRow(const PointwiseOp& op, int row) {
  const Pointwise change = op.change;
  const int width = op.x.width;
  float* x = op.x[row];
  const float* y = op.y.width > 0 ? op.y[row] + change.first_column : nullptr;
  const bool one_value = op.y.width == 1;
  for (int i = 0; i < width; i += kLanes) {
    Floats other = hn::Zero(kF32);
    if (y != nullptr && one_value) {
      other = hn::Set(kF32, *y);
    } else if (y != nullptr && i + kLanes <= width) {
      other = hn::LoadU(kF32, y + i);
    } else if (y != nullptr) {
      // x is padded, but y may start anywhere in its row.
      float last[kLanes] = {};
      std::copy(y + i, y + width, last);
      other = hn::LoadU(kF32, last);
    }
    hn::Store(Changed(change, hn::Load(kF32, x + i), other), kF32, x + i);
  }
}

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
