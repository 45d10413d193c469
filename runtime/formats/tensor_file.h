// What GGUF and safetensors have in common: a table that says where in a file each tensor lies.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk {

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

}  // namespace ropewalk
