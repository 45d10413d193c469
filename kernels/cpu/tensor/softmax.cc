#include <algorithm>
#include <cmath>

#include "kernels/cpu/tensor/routines.h"

namespace ropewalk::kernels::cpu::tensors {
namespace {

void SoftmaxOfDoubles(const double* from, int64_t length, double* to) {
  const double largest = *std::max_element(from, from + length);
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += to[i] = std::exp(from[i] - largest);
  for (int64_t i = 0; i < length; ++i) to[i] /= sum;
}

}  // namespace

Status Compute(const tensor::Softmax& softmax, const Workers& workers) {
  const tensor::Runs& runs = softmax.runs;
  const double cost = 50 + static_cast<double>(runs.length) * (runs.doubles ? 20 : 2);
  return workers.slices.ForEach(runs.batch, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin * runs.length; i < end * runs.length; i += runs.length) {
      if (runs.doubles) {
        SoftmaxOfDoubles(static_cast<const double*>(runs.from) + i, runs.length,
                         static_cast<double*>(runs.to) + i);
      } else {
        workers.simd.softmax(static_cast<const float*>(runs.from) + i, runs.length,
                             static_cast<float*>(runs.to) + i);
      }
    }
  });
}

}  // namespace ropewalk::kernels::cpu::tensors
