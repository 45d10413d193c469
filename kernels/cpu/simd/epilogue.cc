// What happens to a band's sums on their way out: bias, activation, and the store.
#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::HWY_NAMESPACE {
namespace {

// x * sigmoid(argument)
HWY_INLINE Floats TimesSigmoid(Floats x, Floats argument) {
  return hn::Div(x, hn::Add(hn::Set(kF32, 1.0F), Exp(hn::Neg(argument))));
}

HWY_INLINE Floats Gelu(Floats x) {
  const Floats factor =
      hn::MulAdd(hn::Mul(x, x), hn::Set(kF32, kGeluCubic), hn::Set(kF32, kGeluLinear));
  return TimesSigmoid(x, hn::Mul(x, factor));
}

HWY_INLINE Floats GeluErf(Floats x) {
  const Floats one = hn::Set(kF32, 1.0F);
  const Floats t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(kF32, kTailStep), one));
  Floats series = hn::Set(kF32, TailTerm(4));
  RW_UNROLL
  for (int k = 3; k >= 0; --k) series = hn::MulAdd(series, t, hn::Set(kF32, TailTerm(k)));
  const Floats tail =
      hn::Mul(hn::Mul(series, t), Exp(hn::Mul(hn::Mul(x, x), hn::Set(kF32, -0.5F))));
  return hn::Mul(x, hn::IfThenElse(hn::Gt(x, hn::Zero(kF32)), hn::Sub(one, tail), tail));
}

}  // namespace

void FinishBand(const BandSums& sums, int band, const Projection& projection, const BandSums* gate,
                const float* gate_bias) {
  const int first = band * kBandRows;
  for (int t = 0; t < projection.out.count; ++t) {
    float* out = projection.out[t] + first;
    RW_UNROLL
    for (int row = 0; row < kBandRows; row += kLanes) {
      const auto biased = [&](const BandSums& from, const float* bias) RW_INLINE_LAMBDA {
        const Floats sum = hn::Load(kF32, &from.values[t][row]);
        return bias == nullptr ? sum : hn::Add(sum, hn::Load(kF32, bias + first + row));
      };
      Floats value = biased(sums, projection.bias);
      if (gate != nullptr) {
        const Floats opening = biased(*gate, gate_bias);
        value = hn::Mul(TimesSigmoid(opening, opening), value);
      } else if (projection.epilogue == Epilogue::kAdd) {
        value = hn::Add(hn::Load(kF32, out + row), value);
      } else if (projection.epilogue == Epilogue::kGelu) {
        value = Gelu(value);
      } else if (projection.epilogue == Epilogue::kGeluErf) {
        value = GeluErf(value);
      }
      hn::Store(value, kF32, out + row);
    }
  }
}

}  // namespace ropewalk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
