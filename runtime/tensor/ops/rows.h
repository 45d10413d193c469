// Tensors in the form that generation's kernels take: f32, in padded rows.
#pragma once

#include "kernels/backend.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor::ops {

// The kernels count in 32 bits.
inline constexpr int64_t kMaxRowWidth = 1 << 20;

// Refuses all types but f16, bf16 and f32, and a model's weight.
Status CheckActivations(std::string_view name, const Spec& spec);
Status CheckRowWidth(int64_t width);

class TensorRows {
 public:
  // Any run of `width` elements is a row. The result may share the tensor's storage.
  static StatusOr<TensorRows> From(const Context& context, const Tensor& tensor, int64_t width);
  // Has `fill` write rows that become `out`.
  static Status Produce(const Context& context, const Tensor& out, int64_t width,
                        absl::FunctionRef<Status(const TensorRows&)> fill);

  TensorRows() = default;

  int64_t count() const { return count_; }
  const float* data() const { return tensor_.data<float>(); }
  Rows Slice(int64_t first, int count) const {
    return {tensor_.data<float>() + first * Rows::Stride(width_), count, width_};
  }

 private:
  TensorRows(Tensor tensor, int64_t count, int64_t width)
      : tensor_(std::move(tensor)), count_(count), width_(static_cast<int>(width)) {}

  Tensor tensor_;
  int64_t count_ = 0;
  int width_ = 0;
};

// Calls body(backend, first, count) on runs of `rows` rows, each short enough to let generation
// through. `row_cost` is about the CPU's cycles for one, and `columns` is the width of a product's
// input.
Status ForEachSlice(const Context& context, int64_t rows, double row_cost, int64_t columns,
                    absl::FunctionRef<void(kernels::Backend&, int64_t, int)> body);

}  // namespace ropewalk::tensor::ops
