// Copies and conversions, which other ops are built from.
#pragma once

#include <cstdint>
#include <span>

#include "base/status.h"
#include "runtime/tensor/context.h"

namespace ropewalk::tensor {

// A way to walk a tensor's memory: index i is at offset + sum(i[axis] * strides[axis]), in
// elements. A stride may be 0 or negative.
struct Strided {
  const Tensor& tensor;
  Ints strides;
  int64_t offset = 0;
};

// Copies each index of `shape`, which has at most kMaxRank sizes above 1. It converts as as_type.
Status CopyStrided(const Context& context, std::span<const int64_t> shape, const Strided& from,
                   const Strided& to);

// Axis i of the result is axis axes[i] of the tensor, whose storage it shares if nothing moves.
StatusOr<Tensor> Permute(const Context& context, const Tensor& tensor,
                         std::span<const int64_t> axes);
// The same into `to`, which has as many elements.
Status PermuteInto(const Context& context, const Tensor& tensor, std::span<const int64_t> axes,
                   const Tensor& to);

// As as_type. It gives the tensor itself if that has the type.
StatusOr<Tensor> Convert(const Context& context, const Tensor& tensor, Type type);
// Converts, and broadcasts to the shape of `to`.
Status ConvertInto(const Context& context, const Tensor& from, const Tensor& to);

// Sets every element to the number, converted as by as_type.
Status Fill(const Context& context, double value, const Tensor& to);

// Whether permuting by `axes` would move any element.
bool Moves(std::span<const int64_t> shape, std::span<const int64_t> axes);

// Permutes and converts, sharing the tensor's storage if neither changes anything.
StatusOr<Tensor> Arrange(const Context& context, const Tensor& tensor,
                         std::span<const int64_t> axes, Type type);

// Has `fill` write a tensor of spec `working`, whose permutation by `axes`, converted, is `out`.
// That tensor is `out` itself where it can be. No axes means no permutation.
Status Produce(const Context& context, const Spec& working, std::span<const int64_t> axes,
               const Tensor& out, absl::FunctionRef<Status(const Tensor&)> fill);

// The axes that move `axis` to the end, and the axes that undo a permutation.
Ints MovedToEnd(int axis, int rank);
Ints Inverse(std::span<const int64_t> axes);

}  // namespace ropewalk::tensor
