// What happens to a product on its way out: bias, activation, and the store.
#pragma once

#include "kernels/cuda/device.h"
#include "kernels/cuda/ops.h"

namespace ropewalk::cuda {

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

RW_DEVICE void Finish(const MatMulTarget& target, int token, int row, float sum) {
  float& out = target.out[token * Rows::Stride(target.rows) + row];
  const float value = target.bias != nullptr ? sum + target.bias[row] : sum;
  if (target.gated) {
    out = TimesSigmoid(out, out) * value;
  } else if (target.epilogue == Epilogue::kAdd) {
    out += value;
  } else if (target.epilogue == Epilogue::kGelu) {
    out = TimesSigmoid(value, value * fmaf(value * value, kGeluCubic, kGeluLinear));
  } else if (target.epilogue == Epilogue::kGeluErf) {
    out = GeluErf(value);
  } else {
    out = value;
  }
}

}  // namespace ropewalk::cuda
