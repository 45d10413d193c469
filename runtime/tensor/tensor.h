// A dense, row-major array on a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "base/status.h"
#include "kernels/device.h"
#include "runtime/tensor/spec.h"

namespace ropewalk::tensor {

// Where the model ops keep a tensor's packed form, so that they pack it once.
struct PackedSlot {
  std::mutex mutex;
  std::shared_ptr<const Matrix> matrix;
};

// Copies share storage. Whoever allocates a tensor fills it; after that it never changes.
class Tensor {
 public:
  Tensor() = default;

  // Validates the spec. The elements are not cleared.
  static StatusOr<Tensor> Allocate(kernels::Device& device, Spec spec);
  static StatusOr<Tensor> FromBytes(kernels::Device& device, Spec spec,
                                    std::span<const std::byte> bytes);
  // A model's weight, of spec f32[rows, columns] with `packed` set. It counts against no quota.
  static Tensor FromMatrix(kernels::Device& device, std::shared_ptr<const Matrix> matrix);

  // Part of the same storage. It must fit, and be aligned to its elements' size.
  Tensor View(Spec spec, int64_t byte_offset = 0) const;
  Tensor Reshaped(Shape shape) const { return View({type(), std::move(shape)}); }

  explicit operator bool() const { return storage_ != nullptr; }
  const Spec& spec() const { return spec_; }
  Type type() const { return spec_.type; }
  const Shape& shape() const { return spec_.shape; }
  int rank() const { return spec_.rank(); }
  int64_t elements() const { return spec_.elements(); }
  int64_t bytes() const { return spec_.bytes(); }
  kernels::Device& device() const { return *storage_->device; }
  // In the device's memory.
  template <typename T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  // Null for a view, whose storage may be reused. A model's weight has its matrix here for good.
  PackedSlot* packed_slot() const { return is_view_ ? nullptr : &storage_->packed; }

  // Copy a range of the bytes from or to the host, and wait.
  Status Write(std::span<const std::byte> host, int64_t byte_offset = 0) const;
  Status Read(std::span<std::byte> host, int64_t byte_offset = 0) const;

  // A copy on `device`, or the same tensor if it is there already.
  StatusOr<Tensor> To(kernels::Device& device) const;
  // Fills `to`, which has as many bytes and may be on any device.
  Status CopyTo(const Tensor& to) const;

 private:
  struct Storage {
    kernels::Device* device = nullptr;
    Buffer buffer;
    PackedSlot packed;
  };

  Status CheckRange(size_t size, int64_t byte_offset) const;

  Spec spec_;
  std::shared_ptr<Storage> storage_;
  std::byte* data_ = nullptr;
  bool is_view_ = false;
};
using Tensors = absl::InlinedVector<Tensor, 2>;

// The spec and the first `limit` elements: "s32[2, 3] [[1, 2, 3], [4, ...]]".
StatusOr<std::string> Inspect(const Tensor& tensor, int64_t limit = 50);

}  // namespace ropewalk::tensor
