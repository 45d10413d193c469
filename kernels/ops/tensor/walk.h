// Visits every index of a shape, and finds it in several tensors at once.
#pragma once

#include <cstdint>

#include "kernels/numeric/math.h"
#include "kernels/ops/tensor/type.h"

namespace ropewalk::tensor::inline portable {

template <int kOperands>
struct Walk {
  // Adds an innermost axis, which is not empty. Axes that all operands step through evenly become
  // one, so at most kMaxRank sizes above 1 always fit.
  void AddAxis(int64_t size, const int64_t (&steps)[kOperands]) {
    if (size == 1) return;
    bool joins = true;
    for (int k = 0; k < kOperands; ++k) joins = joins && strides[k][rank - 1] == steps[k] * size;
    if (!joins && sizes[rank - 1] != 1) sizes[rank++] = 1;
    sizes[rank - 1] *= size;
    for (int k = 0; k < kOperands; ++k) strides[k][rank - 1] = steps[k];
  }

  RW_HOST_DEVICE int64_t count() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= sizes[axis];
    return product;
  }

  RW_HOST_DEVICE int64_t Offset(int operand, int64_t index) const {
    int64_t offset = 0;
    for (int axis = static_cast<int>(rank) - 1; axis > 0; --axis) {
      offset += index % sizes[axis] * strides[operand][axis];
      index /= sizes[axis];
    }
    return offset + index * strides[operand][0];
  }

  int64_t InnerStride(int operand) const { return strides[operand][rank - 1]; }

  // Cuts the indexes from `begin` to `end` into runs along the innermost axis, and calls
  // visit(index, length, offsets) with where each starts in kCount operands from `first` on.
  template <int kCount, typename Visit>
  void ForEachRun(int first, int64_t begin, int64_t end, const Visit& visit) const {
    int64_t place[kMaxRank] = {};
    int64_t offsets[kCount] = {};
    const auto step = [&](int axis, int64_t by) {
      place[axis] += by;
      for (int k = 0; k < kCount; ++k) offsets[k] += by * strides[first + k][axis];
    };
    const int inner = static_cast<int>(rank) - 1;
    int64_t rest = begin;
    for (int axis = inner; axis >= 0; --axis) {
      step(axis, axis == 0 ? rest : rest % sizes[axis]);
      if (axis > 0) rest /= sizes[axis];
    }
    while (begin < end) {
      const int64_t left = sizes[inner] - place[inner];
      const int64_t length = left < end - begin ? left : end - begin;
      visit(begin, length, offsets);
      begin += length;
      step(inner, length);
      for (int axis = inner; axis > 0 && place[axis] == sizes[axis]; --axis) {
        step(axis, -sizes[axis]);
        step(axis - 1, 1);
      }
    }
  }

  int64_t rank = 1;
  int64_t sizes[kMaxRank] = {1};
  int64_t strides[kOperands][kMaxRank] = {};
};

}  // namespace ropewalk::tensor::inline portable
