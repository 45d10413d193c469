// Runs code for the register machine on a context's device.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <span>

#include "kernels/ops/tensor/code.h"
#include "runtime/tensor/context.h"

namespace ropewalk::tensor {

// Gives `launch` a cleared Fault in the device's memory, and reads it back.
StatusOr<Fault> CatchFault(const Context& context, absl::FunctionRef<Status(Fault*)> launch);

// An input or the output of code, with strides in elements.
struct Operand {
  const Tensor* tensor = nullptr;  // without one, an input's value is its offset, as an s64
  Ints strides;
  int64_t offset = 0;
  Ints fold_strides;  // only for the first two inputs; empty if it does not move
};

// The tensor stretched to a shape of `rank` axes.
Operand Broadcasted(const Tensor& tensor, int rank);

// Runs the code at each index of `shape`, once for each index of `fold_shape` in order.
Status RunCode(const Context& context, const Code& code, std::span<const int64_t> shape,
               std::span<const Operand> inputs, const Operand& output,
               std::span<const int64_t> fold_shape = {});

// The same with every input broadcast to the output's shape.
Status RunCode(const Context& context, const Code& code, std::span<const Tensor> inputs,
               const Tensor& output);

}  // namespace ropewalk::tensor
