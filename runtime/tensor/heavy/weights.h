#pragma once

#include <memory>
#include <utility>

#include "runtime/tensor/tensor.h"

namespace ropewalk::tensor {

// A loaded model's matrix as a read-only tensor, with no copy. It must have been packed for this
// kind of device. `owner` is kept for as long as the tensor is.
inline StatusOr<Tensor> OpenWeight(Device& device, Matrix matrix,
                                   std::shared_ptr<const void> owner) {
  // The matrix goes first, while its owner still lives.
  const auto held = std::make_shared<std::pair<std::shared_ptr<const void>, Matrix>>(
      std::move(owner), std::move(matrix));
  return Tensor::FromMatrix(device, {held, &held->second});
}

}  // namespace ropewalk::tensor
