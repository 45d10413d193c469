// Runs kernels on a context's device.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <span>

#include "kernels/tensor/code.h"
#include "kernels/tensor/gpu.h"
#include "runtime/tensor/context.h"

namespace ropewalk::tensor {

// An item takes the CPU about `item_nanos`.
template <typename Kernel>
Status Launch(const Context& context, const Kernel& kernel, int64_t count, double item_nanos) {
  if (count == 0) return OkStatus();
  if (Gpu* gpu = context.device().gpu()) return gpu->Launch(Kernel::kId, &kernel, count);
  return context.ParallelFor(
      count, item_nanos, [&](int64_t begin, int64_t end, int) { RunRange(kernel, begin, end); });
}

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
