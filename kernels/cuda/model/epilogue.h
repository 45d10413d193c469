// What happens to a product on its way out: bias, activation, and the store.
#pragma once

#include "kernels/cuda/common/warp.h"
#include "kernels/cuda/model/ops.h"

namespace ropewalk::kernels::cuda::model {

// x * sigmoid(argument)
RW_DEVICE float TimesSigmoid(float x, float argument) { return x / (1 + Exp(-argument)); }

RW_DEVICE float GeluErf(float x) {
  const float t = 1 / fmaf(fabsf(x), kTailStep, 1);
  float series = TailTerm(4);
  RW_UNROLL
  for (int k = 3; k >= 0; --k) series = fmaf(series, t, TailTerm(k));
  const float tail = series * t * Exp(x * x * -0.5F);
  return x * (x > 0 ? 1 - tail : tail);
}

RW_DEVICE float Gelu(float x) { return TimesSigmoid(x, x * fmaf(x * x, kGeluCubic, kGeluLinear)); }

RW_DEVICE float Gated(Gating gating, float gate, float up) {
  if (gating == Gating::kSilu) return TimesSigmoid(gate, gate) * up;
  if (gating == Gating::kGelu) return Gelu(gate) * up;
  gate = gate > kClampedGateLimit ? kClampedGateLimit : gate;
  up = fabsf(up) > kClampedGateLimit ? copysignf(kClampedGateLimit, up) : up;
  return TimesSigmoid(gate, gate * kClampedGateSlope) * (up + 1);
}

RW_DEVICE void Finish(const MatMulTarget& target, int token, int row, float sum) {
  float& out = target.out[token * Rows::Stride(target.rows) + row];
  const float value = target.bias != nullptr ? sum + target.bias[row] : sum;
  if (target.gated) {
    out = Gated(target.gating, out, value);
  } else if (target.epilogue == Epilogue::kAdd) {
    out += value;
  } else if (target.epilogue == Epilogue::kGelu) {
    out = Gelu(value);
  } else if (target.epilogue == Epilogue::kGeluErf) {
    out = GeluErf(value);
  } else {
    out = value;
  }
}

}  // namespace ropewalk::kernels::cuda::model
