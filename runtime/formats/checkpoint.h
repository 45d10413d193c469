// A model on disk. Whatever its format, it reads as the GGUF file that llama.cpp's converter would
// make of it: the same keys, tensor names and row order. So a model is written once, for GGUF.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "kernels/quant/dtype.h"
#include "runtime/formats/metadata.h"

namespace ropewalk::formats {

struct TensorInfo {
  std::string name;
  DType type = DType::kF32;
  std::vector<int64_t> shape;  // outermost first, so a matrix is [rows, columns]; never empty

  int64_t columns() const { return shape.back(); }
  int64_t rows() const {
    int64_t product = 1;
    for (size_t i = 0; i + 1 < shape.size(); ++i) product *= shape[i];
    return product;
  }
  int64_t bytes() const { return rows() * RowBytes(type, columns()); }
};

// All methods are safe to call from several threads at once.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  virtual const Metadata& metadata() const = 0;
  virtual std::span<const TensorInfo> tensors() const = 0;

  // Fills `out` with whole rows of one of tensors(), in its type, starting at `first_row`. Files
  // are read, not mapped, so that weights are resident once and a shrinking file is only an error.
  virtual Status ReadRows(const TensorInfo& tensor, int64_t first_row,
                          std::span<std::byte> out) const = 0;

  // Set for a Hugging Face model, whose tokenizer is in this folder and not in the metadata.
  virtual std::optional<std::filesystem::path> folder() const { return std::nullopt; }

  const TensorInfo* Find(std::string_view name) const {
    for (const TensorInfo& tensor : tensors()) {
      if (tensor.name == name) return &tensor;
    }
    return nullptr;
  }
};

// What GGUF and safetensors have in common: a table that says where in a file each tensor lies.
inline constexpr int64_t kMaxTensors = 65536;
inline constexpr int64_t kMaxModelFiles = 512;
inline constexpr size_t kMaxNameBytes = 1024;
inline constexpr size_t kMaxDimensions = 4;

struct StoredTensor {
  TensorInfo info;
  int64_t offset = 0;  // from the start of the file
};

// Passes only shapes for which TensorInfo's arithmetic cannot overflow.
Status CheckShape(const TensorInfo& tensor);

// Every tensor lies within the file, and no two overlap. Their shapes have passed CheckShape.
Status CheckPlacement(std::span<const StoredTensor> tensors, int64_t file_size);

Status CheckUniqueNames(std::span<const TensorInfo> tensors);

// Checks the arguments of Checkpoint::ReadRows, and returns the tensor's place in `tensors`.
StatusOr<size_t> LocateRows(std::span<const TensorInfo> tensors, const TensorInfo& tensor,
                            int64_t first_row, size_t bytes);

// A failed download often leaves a web page or a Git LFS pointer under a model file's name.
Status CheckNotPlaceholder(const File& file);

}  // namespace ropewalk::formats
