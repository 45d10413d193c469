#include "runtime/formats/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <unordered_set>
#include <utility>

namespace ropewalk::formats {

Status CheckShape(const TensorInfo& tensor) {
  constexpr int64_t kMaxValues = int64_t{1} << 40;
  constexpr int64_t kMaxSide = 1 << 24;  // since readers hold at least one row
  if (tensor.shape.empty() || tensor.shape.size() > kMaxDimensions) {
    return InvalidArgument("{}: has {} dimensions; expected 1 to {}", tensor.name,
                           tensor.shape.size(), kMaxDimensions);
  }
  int64_t values = 1;
  for (const int64_t size : tensor.shape) {
    if (size < 1 || size > std::min(kMaxSide, kMaxValues / values)) {
      return InvalidArgument("{}: shape [{}] must have sides of 1 to 2^24, and at most 2^40 values",
                             tensor.name, fmt::join(tensor.shape, ", "));
    }
    values *= size;
  }
  const DTypeInfo& type = Info(tensor.type);
  if (tensor.columns() % type.block_size != 0) {
    return InvalidArgument("{}: rows of {} values do not fill {} blocks of {}", tensor.name,
                           tensor.columns(), type.name, type.block_size);
  }
  return OkStatus();
}

Status CheckPlacement(std::span<const StoredTensor> tensors, int64_t file_size) {
  std::vector<const StoredTensor*> sorted;
  for (const StoredTensor& tensor : tensors) sorted.push_back(&tensor);
  std::ranges::sort(sorted, {}, [](const StoredTensor* t) { return std::pair(t->offset, t); });
  const StoredTensor* previous = nullptr;
  for (const StoredTensor* tensor : sorted) {
    if (tensor->offset > file_size - tensor->info.bytes()) {
      return DataLoss("the file is truncated: it has {} bytes, but {} needs {} from byte {}",
                      file_size, tensor->info.name, tensor->info.bytes(), tensor->offset);
    }
    if (previous != nullptr && previous->offset + previous->info.bytes() > tensor->offset) {
      return InvalidArgument("{} overlaps {}", tensor->info.name, previous->info.name);
    }
    previous = tensor;
  }
  return OkStatus();
}

Status CheckUniqueNames(std::span<const TensorInfo> tensors) {
  std::unordered_set<std::string_view> names;
  for (const TensorInfo& tensor : tensors) {
    if (!names.insert(tensor.name).second) {
      return InvalidArgument("tensor {} appears twice", tensor.name);
    }
  }
  return OkStatus();
}

StatusOr<size_t> LocateRows(std::span<const TensorInfo> tensors, const TensorInfo& tensor,
                            int64_t first_row, size_t bytes) {
  const auto found = std::ranges::find(tensors, tensor.name, &TensorInfo::name);
  if (found == tensors.end() || found->type != tensor.type || found->shape != tensor.shape) {
    return InvalidArgument("{} is not a tensor of this model", tensor.name);
  }
  const int64_t row_bytes = RowBytes(tensor.type, tensor.columns());
  const auto rows = static_cast<int64_t>(bytes / row_bytes);
  if (bytes % row_bytes != 0 || first_row < 0 || first_row > tensor.rows() - rows) {
    return InvalidArgument("{}: cannot read {} bytes from row {} of {} rows of {} bytes",
                           tensor.name, bytes, first_row, tensor.rows(), row_bytes);
  }
  return static_cast<size_t>(found - tensors.begin());
}

Status CheckNotPlaceholder(const File& file) {
  std::string start(std::min<int64_t>(file.size(), 32), '\0');
  RW_RETURN_IF_ERROR(file.ReadAt(0, std::as_writable_bytes(std::span(start))));
  if (start.starts_with("version https://git-lfs")) {
    return InvalidArgument("the file is a Git LFS pointer; run `git lfs pull` to get the weights");
  }
  for (const std::string_view tag : {"<!DOCTYPE", "<!doctype", "<html"}) {
    if (start.starts_with(tag)) {
      return InvalidArgument("the file is a web page, not a model; download it again");
    }
  }
  return OkStatus();
}

}  // namespace ropewalk::formats
