#include "runtime/tensor/tensor.h"

#include <algorithm>
#include <vector>

#include "kernels/ops/tensor/elements.h"

namespace ropewalk::tensor {
namespace {

Status RefuseWeight(const Spec& spec) {
  return InvalidArgument("{} is a model's packed weight; dequantize it first", ToString(spec));
}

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

StatusOr<Tensor> Tensor::Allocate(kernels::Device& device, Spec spec) {
  RW_RETURN_IF_ERROR(Validate(spec));
  if (spec.packed) return RefuseWeight(spec);
  StatusOr<Buffer> buffer = device.Allocate(spec.bytes());
  if (!buffer.ok()) return WithContext(buffer.status(), ToString(spec));
  Tensor tensor;
  tensor.spec_ = std::move(spec);
  tensor.data_ = buffer->get();
  tensor.storage_ = std::make_shared<Storage>();
  tensor.storage_->device = &device;
  tensor.storage_->buffer = *std::move(buffer);
  return tensor;
}

StatusOr<Tensor> Tensor::FromBytes(kernels::Device& device, Spec spec,
                                   std::span<const std::byte> bytes) {
  RW_RETURN_IF_ERROR(Validate(spec));
  if (std::ssize(bytes) != spec.bytes()) {
    return InvalidArgument("{} takes {} bytes, but {} were given", ToString(spec), spec.bytes(),
                           bytes.size());
  }
  RW_ASSIGN_OR_RETURN(Tensor tensor, Allocate(device, std::move(spec)));
  RW_RETURN_IF_ERROR(tensor.Write(bytes));
  return tensor;
}

Tensor Tensor::FromMatrix(kernels::Device& device, std::shared_ptr<const Matrix> matrix) {
  Tensor tensor;
  tensor.spec_ = {Type::kF32, {matrix->rows, matrix->columns}, matrix->type};
  tensor.storage_ = std::make_shared<Storage>();
  tensor.storage_->device = &device;
  tensor.storage_->packed.matrix = std::move(matrix);
  return tensor;
}

Tensor Tensor::View(Spec spec, int64_t byte_offset) const {
  Tensor view;
  view.spec_ = std::move(spec);
  view.storage_ = storage_;
  view.data_ = data_ != nullptr ? data_ + byte_offset : nullptr;
  view.is_view_ = true;
  return view;
}

Status Tensor::CheckRange(size_t size, int64_t byte_offset) const {
  if (spec_.packed) return RefuseWeight(spec_);
  if (byte_offset < 0 || byte_offset > bytes() ||
      size > static_cast<size_t>(bytes() - byte_offset)) {
    return InvalidArgument("{} bytes at offset {} do not fit {}, which has {}", size, byte_offset,
                           ToString(spec_), bytes());
  }
  return OkStatus();
}

Status Tensor::Write(std::span<const std::byte> host, int64_t byte_offset) const {
  RW_RETURN_IF_ERROR(CheckRange(host.size(), byte_offset));
  return device().Upload(host, data_ + byte_offset);
}

Status Tensor::Read(std::span<std::byte> host, int64_t byte_offset) const {
  RW_RETURN_IF_ERROR(CheckRange(host.size(), byte_offset));
  return device().Download(data_ + byte_offset, host);
}

StatusOr<Tensor> Tensor::To(kernels::Device& target) const {
  if (&target == &device()) return *this;
  if (spec_.packed) {
    // The CPU's devices share its memory.
    if (!target.is_gpu() && !device().is_gpu()) {
      return FromMatrix(target, storage_->packed.matrix);
    }
    return InvalidArgument("{} is packed for {}, and cannot move to {}; dequantize it first",
                           ToString(spec_), device().name(), target.name());
  }
  RW_ASSIGN_OR_RETURN(Tensor copy, Allocate(target, spec_));
  RW_RETURN_IF_ERROR(CopyTo(copy));
  return copy;
}

Status Tensor::CopyTo(const Tensor& to) const {
  if (spec_.packed) return RefuseWeight(spec_);
  const auto size = static_cast<size_t>(bytes());
  RW_RETURN_IF_ERROR(to.CheckRange(size, 0));
  if (size == 0 || to.data_ == data_) return OkStatus();
  return to.device().Copy(device(), data_, to.data_, size);
}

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
