#include "runtime/nn/weight_store.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/formats/codec.h"

namespace ropewalk {

WeightStore::WeightStore(const Checkpoint& checkpoint, Backend& backend,
                         std::function<bool()> abandon)
    : checkpoint_(checkpoint), backend_(backend), abandon_(std::move(abandon)) {}

const TensorInfo* WeightStore::Take(const std::string& name, const std::vector<int64_t>& shape) {
  if (!status_.ok()) return nullptr;
  const TensorInfo* tensor = checkpoint_.Find(name);
  if (tensor == nullptr) {
    Fail(InvalidArgument("{}: the model has no such tensor", name));
    return nullptr;
  }
  if (tensor->shape != shape) {
    Fail(InvalidArgument("{}: expected shape [{}], found [{}]", name, fmt::join(shape, ", "),
                         fmt::join(tensor->shape, ", ")));
    return nullptr;
  }
  if (loaded_.insert(name).second) {
    parameters_ += tensor->rows() * tensor->columns();
    bytes_ += tensor->bytes();
  }
  return tensor;
}

Status WeightStore::Read(const TensorInfo& tensor, int64_t first_row, std::span<std::byte> out) {
  if (abandon_ && abandon_()) return Cancelled("the load was abandoned");
  RW_RETURN_IF_ERROR(checkpoint_.ReadRows(tensor, first_row, out));
  // A sum, so that the order in which threads read does not matter.
  const std::string place = fmt::format("{} {} {}", tensor.name, Info(tensor.type).name, first_row);
  hash_ += XXH3_64bits_withSeed(out.data(), out.size(), XXH3_64bits(place.data(), place.size()));
  return OkStatus();
}

bool WeightStore::IsCopy(const std::string& original, const std::string& copy) {
  const TensorInfo* first = checkpoint_.Find(original);
  const TensorInfo* second = checkpoint_.Find(copy);
  if (!status_.ok() || first == nullptr || second == nullptr) return false;
  if (first->type != second->type || first->shape != second->shape) return false;
  constexpr int64_t kRowsPerRead = 64;
  std::vector<std::byte> first_bytes;
  std::vector<std::byte> second_bytes;
  for (int64_t row = 0; row < first->rows(); row += kRowsPerRead) {
    const int64_t rows = std::min(kRowsPerRead, first->rows() - row);
    first_bytes.resize(rows * RowBytes(first->type, first->columns()));
    second_bytes.resize(first_bytes.size());
    Fail(checkpoint_.ReadRows(*first, row, first_bytes));
    Fail(checkpoint_.ReadRows(*second, row, second_bytes));
    if (!status_.ok() ||
        std::memcmp(first_bytes.data(), second_bytes.data(), first_bytes.size()) != 0) {
      return false;
    }
  }
  loaded_.insert(copy);
  return true;
}

Matrix WeightStore::LoadMatrix(const std::string& name, RowRange rows, int columns) {
  const TensorInfo* tensor = Take(name, {rows.total, columns});
  if (tensor == nullptr) return {};
  const auto read = [&](int64_t first_row, std::span<std::byte> out) {
    return Read(*tensor, rows.first + first_row, out);
  };
  StatusOr<Matrix> matrix = backend_.LoadMatrix(tensor->type, rows.count, columns, read);
  Fail(WithContext(matrix.status(), name));
  if (matrix.ok() && rows.count == rows.total) matrices_[name] = *matrix;
  return std::move(matrix).value_or(Matrix{});
}

std::vector<float> WeightStore::ReadVector(const std::string& name, int size) {
  const TensorInfo* tensor = Take(name, {size});
  if (tensor == nullptr) return {};
  std::vector<std::byte> stored(tensor->bytes());
  Fail(WithContext(Read(*tensor, 0, stored), name));
  std::vector<float> values(size);
  DecodeValues(tensor->type, stored.data(), values);
  return values;
}

Buffer WeightStore::LoadVector(const std::string& name, RowRange range) {
  const std::vector<float> all = ReadVector(name, range.total);
  if (!status_.ok()) return {};
  std::vector<float> padded(Rows::Stride(range.count));
  std::copy_n(all.begin() + range.first, range.count, padded.begin());
  return Upload(std::as_bytes(std::span(padded)));
}

Buffer WeightStore::Upload(std::span<const std::byte> bytes) {
  StatusOr<Buffer> buffer = backend_.Allocate(std::ssize(bytes));
  Fail(buffer.status());
  if (!buffer.ok()) return {};
  backend_.Upload(bytes, buffer->get());
  return *std::move(buffer);
}

Status WeightStore::Finish() const {
  RW_RETURN_IF_ERROR(status_);
  for (const TensorInfo& tensor : checkpoint_.tensors()) {
    if (loaded_.contains(tensor.name)) continue;
    return Unimplemented("{}: this tensor is not supported in this architecture", tensor.name);
  }
  return OkStatus();
}

}  // namespace ropewalk
