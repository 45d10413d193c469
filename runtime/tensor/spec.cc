#include "runtime/tensor/spec.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace ropewalk::tensor {
namespace {

constexpr std::string_view kTypeNames[kTypeCount] = {"u8",  "u16", "u32", "u64",  "s8",
                                                     "s16", "s32", "s64", "bf16", "f16",
                                                     "f32", "f64", "c64", "c128"};

}  // namespace

int64_t ElementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

Ints StridesOf(std::span<const int64_t> shape) {
  Ints strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return strides;
}

Status Validate(const Spec& spec) {
  if (spec.rank() > kMaxRank) {
    return InvalidArgument("a shape has {} axes, but the limit is {}", spec.rank(), kMaxRank);
  }
  int64_t bytes = SizeOf(spec.type);
  for (const int64_t size : spec.shape) {
    if (size < 0) return InvalidArgument("shape {} has a negative size", ToString(spec.shape));
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) || bytes > kMaxBytes) {
      return InvalidArgument("{} is too large: its size overflows 2^56 bytes", ToString(spec));
    }
  }
  return OkStatus();
}

std::string_view Name(Type type) { return kTypeNames[static_cast<int>(type)]; }

StatusOr<Type> ParseType(std::string_view name) {
  const auto* found = std::ranges::find(kTypeNames, name);
  if (found != std::end(kTypeNames)) return static_cast<Type>(found - kTypeNames);
  return InvalidArgument(
      "\"{}\" is not a type; the types are u8 to u64, s8 to s64, f16, bf16, f32, f64, c64 and c128",
      Printable(name.substr(0, 64)));
}

std::string ToString(std::span<const int64_t> ints) {
  constexpr size_t kMostShown = 64;
  return fmt::format("[{}{}]", fmt::join(ints.first(std::min(ints.size(), kMostShown)), ", "),
                     ints.size() > kMostShown ? ", ..." : "");
}

std::string ToString(const Spec& spec) {
  if (spec.packed) return fmt::format("{} weight{}", Info(*spec.packed).name, ToString(spec.shape));
  return fmt::format("{}{}", Name(spec.type), ToString(spec.shape));
}

StatusOr<Shape> BroadcastShapes(std::span<const int64_t> a, std::span<const int64_t> b) {
  const std::span<const int64_t> longer = a.size() < b.size() ? b : a;
  const std::span<const int64_t> shorter = a.size() < b.size() ? a : b;
  Shape shape(longer.begin(), longer.end());
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = shape[longer.size() - shorter.size() + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) {
      return InvalidArgument("shapes {} and {} do not broadcast", ToString(a), ToString(b));
    }
  }
  return shape;
}

StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return InvalidArgument("axis {} is out of range for rank {}", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

StatusOr<Ints> ResolveAxes(std::span<const int64_t> axes, int rank) {
  Ints resolved;
  for (const int64_t given : axes) {
    RW_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, rank));
    if (std::ranges::count(resolved, axis) > 0) {
      return InvalidArgument("{} names axis {} twice", ToString(axes), axis);
    }
    resolved.push_back(axis);
  }
  return resolved;
}

Ints AllAxes(int rank, std::span<const int64_t> except) {
  Ints axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(except, axis) == 0) axes.push_back(axis);
  }
  return axes;
}

Ints Pick(std::span<const int64_t> values, std::span<const int64_t> axes) {
  Ints picked;
  for (const int64_t axis : axes) picked.push_back(values[axis]);
  return picked;
}

}  // namespace ropewalk::tensor
