#include <algorithm>
#include <vector>

#include "kernels/tensor/elements.h"
#include "runtime/tensor/tensor.h"

namespace ropewalk::tensor {
namespace {

constexpr int64_t kMostElements = 10000;

std::string ElementText(Type type, const std::byte* data, int64_t index) {
  return VisitType(type, [&](auto element) {
    const auto value = Load(element, data, index);
    if constexpr (ComplexNumber<typename decltype(element)::Wide>) {
      if (type == Type::kC128) return fmt::format("{}{:+}i", value.real(), value.imag());
      return fmt::format("{}{:+}i", static_cast<float>(value.real()),
                         static_cast<float>(value.imag()));
    } else {
      return fmt::format("{}", value);
    }
  });
}

}  // namespace

StatusOr<std::string> Inspect(const Tensor& tensor, int64_t limit) {
  if (limit < 1 || limit > kMostElements) {
    return InvalidArgument("the limit must be from 1 to {}, but is {}", kMostElements, limit);
  }
  std::string text = ToString(tensor.spec());
  if (tensor.spec().packed) return text;
  if (tensor.elements() == 0) return text + " []";
  const int64_t shown = std::min(limit, tensor.elements());
  std::vector<std::byte> bytes(shown * SizeOf(tensor.type()));
  RW_RETURN_IF_ERROR(tensor.Read(bytes));

  const Ints strides = StridesOf(tensor.shape());
  text += " " + std::string(tensor.rank(), '[');
  for (int64_t index = 0;;) {
    text += ElementText(tensor.type(), bytes.data(), index++);
    int ended = 0;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      ended += index % (strides[axis] * tensor.shape()[axis]) == 0 ? 1 : 0;
    }
    text.append(ended, ']');
    if (index == tensor.elements()) return text;
    if (index == shown) return text + ", ..." + std::string(tensor.rank() - ended, ']');
    text += ", " + std::string(ended, '[');
  }
}

}  // namespace ropewalk::tensor
