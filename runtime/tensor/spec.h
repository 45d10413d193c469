// What is known of a tensor before it has values.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/status.h"
#include "kernels/ops/tensor/type.h"
#include "kernels/quant/dtype.h"

namespace ropewalk::tensor {

// Sizes, axes or strides.
using Ints = absl::InlinedVector<int64_t, 6>;
using Shape = Ints;

// No tensor is larger, with its empty axes taken as 1, so sums of a few sizes cannot overflow.
inline constexpr int64_t kMaxBytes = int64_t{1} << 56;

// The shape must have passed Validate.
int64_t ElementCount(std::span<const int64_t> shape);
// Row-major, in elements.
Ints StridesOf(std::span<const int64_t> shape);

struct Spec {
  Type type = Type::kF32;
  Shape shape;
  // Set for a model's weight, which has no elements to read: only a matrix packed from this type.
  std::optional<DType> packed;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return ElementCount(shape); }
  int64_t bytes() const { return packed ? 0 : elements() * SizeOf(type); }
  bool operator==(const Spec&) const = default;
};
using Specs = absl::InlinedVector<Spec, 2>;

// Refuses a negative size, more than kMaxRank axes or more than kMaxBytes.
Status Validate(const Spec& spec);

std::string_view Name(Type type);  // "f32"
StatusOr<Type> ParseType(std::string_view name);
std::string ToString(std::span<const int64_t> ints);  // "[2, 3]"
std::string ToString(const Spec& spec);               // "f32[2, 3]"

// The shape that both stretch to, with their last axes aligned.
StatusOr<Shape> BroadcastShapes(std::span<const int64_t> a, std::span<const int64_t> b);
// A negative axis counts from the end.
StatusOr<int> ResolveAxis(int64_t axis, int rank);
// Refuses repeats too.
StatusOr<Ints> ResolveAxes(std::span<const int64_t> axes, int rank);
// 0 to rank - 1, in order, but for `except`.
Ints AllAxes(int rank, std::span<const int64_t> except = {});
// values[axes[0]], values[axes[1]], ...
Ints Pick(std::span<const int64_t> values, std::span<const int64_t> axes);

}  // namespace ropewalk::tensor
