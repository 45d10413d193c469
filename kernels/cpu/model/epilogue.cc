// What happens to a band's sums on their way out: bias, activation, and the store.
#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {
namespace {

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

HWY_INLINE Floats Gated(Gating gating, Floats gate, Floats up) {
  if (gating == Gating::kSilu) return hn::Mul(TimesSigmoid(gate, gate), up);
  if (gating == Gating::kGelu) return hn::Mul(Gelu(gate), up);
  // Selected and not clamped, so that a NaN stays one on every instruction set.
  const Floats limit = hn::Set(kF32, kClampedGateLimit);
  gate = hn::IfThenElse(hn::Gt(gate, limit), limit, gate);
  up = hn::IfThenElse(hn::Gt(hn::Abs(up), limit), hn::CopySign(limit, up), up);
  return hn::Mul(TimesSigmoid(gate, hn::Mul(gate, hn::Set(kF32, kClampedGateSlope))),
                 hn::Add(up, hn::Set(kF32, 1.0F)));
}

}  // namespace

void FinishBand(const BandSums& sums, int band, const Projection& projection, BandGate gate) {
  const int first = band * kBandRows;
  const bool last = first + kBandRows >= projection.out.width;
  for (int t = 0; t < projection.out.count; ++t) {
    float* out = projection.out[t] + first;
    // The next band is most likely this thread's too.
    for (int row = 0; row < kBandRows && !last; row += 16) PrefetchToWrite(out + kBandRows + row);
    RW_UNROLL
    for (int row = 0; row < kBandRows; row += kLanes) {
      const auto biased = [&](const BandSums& from, const float* bias) RW_INLINE_LAMBDA {
        const Floats sum = hn::Load(kF32, &from.values[t][row]);
        return bias == nullptr ? sum : hn::Add(sum, hn::Load(kF32, bias + first + row));
      };
      Floats value = biased(sums, projection.bias);
      if (gate.sums != nullptr) {
        value = Gated(gate.gating, biased(*gate.sums, gate.bias), value);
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

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
