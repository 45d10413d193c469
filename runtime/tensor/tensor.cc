#include "runtime/tensor/tensor.h"

#include "kernels/tensor/gpu.h"

namespace ropewalk::tensor {
namespace {

Status RefuseWeight(const Spec& spec) {
  return InvalidArgument("{} is a model's packed weight; dequantize it first", ToString(spec));
}

}  // namespace

StatusOr<Tensor> Tensor::Allocate(Device& device, Spec spec) {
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

StatusOr<Tensor> Tensor::FromBytes(Device& device, Spec spec, std::span<const std::byte> bytes) {
  RW_RETURN_IF_ERROR(Validate(spec));
  if (std::ssize(bytes) != spec.bytes()) {
    return InvalidArgument("{} takes {} bytes, but {} were given", ToString(spec), spec.bytes(),
                           bytes.size());
  }
  RW_ASSIGN_OR_RETURN(Tensor tensor, Allocate(device, std::move(spec)));
  RW_RETURN_IF_ERROR(tensor.Write(bytes));
  return tensor;
}

Tensor Tensor::FromMatrix(Device& device, std::shared_ptr<const Matrix> matrix) {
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

StatusOr<Tensor> Tensor::To(Device& target) const {
  if (&target == &device()) return *this;
  if (spec_.packed) {
    // The CPU's devices share its memory.
    if (target.gpu() == nullptr && device().gpu() == nullptr) {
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
  Gpu* target = to.device().gpu();
  if (device().gpu() == nullptr) return to.Write({data_, size});
  if (target == nullptr) return Read({to.data_, size});
  if (target == device().gpu()) return target->Copy(data_, device().index(), to.data_, size);
  // Each GPU has its own stream. The source must be written before the copy, and kept until after.
  RW_RETURN_IF_ERROR(device().Wait());
  RW_RETURN_IF_ERROR(target->Copy(data_, device().index(), to.data_, size));
  return target->Wait();
}

}  // namespace ropewalk::tensor
