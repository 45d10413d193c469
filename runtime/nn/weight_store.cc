#include "runtime/nn/weight_store.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/quant/codec.h"

namespace ropewalk::nn {
namespace {

// Some programs write a matrix of one row as a vector.
std::span<const int64_t> Significant(std::span<const int64_t> shape) {
  while (shape.size() > 1 && shape[0] == 1) shape = shape.subspan(1);
  return shape;
}

}  // namespace

WeightStore::WeightStore(const formats::Checkpoint& checkpoint, kernels::Backend& backend,
                         bool round_halves, std::function<bool()> abandon)
    : checkpoint_(checkpoint),
      backend_(&backend),
      round_halves_(round_halves),
      abandon_(std::move(abandon)) {}

const formats::TensorInfo* WeightStore::Take(const std::string& name,
                                             const std::vector<int64_t>& shape) {
  if (!reads()) return nullptr;
  const formats::TensorInfo* tensor = checkpoint_.Find(name);
  if (tensor == nullptr) {
    Fail(InvalidArgument("{}: the model has no such tensor", name));
    return nullptr;
  }
  if (!std::ranges::equal(Significant(tensor->shape), Significant(shape))) {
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

Status WeightStore::Read(const formats::TensorInfo& tensor, int64_t first_row,
                         std::span<std::byte> out) {
  if (abandon_ && abandon_()) return Cancelled("the load was abandoned");
  RW_RETURN_IF_ERROR(checkpoint_.ReadRows(tensor, first_row, out));
  // A sum over rows, so that it does not matter how a device cuts up its reads, or in what order.
  const std::string name = fmt::format("{} {}", tensor.name, Info(tensor.type).name);
  uint64_t seed = XXH3_64bits(name.data(), name.size()) + first_row;
  const int64_t row_bytes = RowBytes(tensor.type, tensor.columns());
  uint64_t sum = 0;
  for (; !out.empty(); out = out.subspan(row_bytes)) {
    sum += XXH3_64bits_withSeed(out.data(), row_bytes, seed++);
  }
  hash_ += sum;
  return OkStatus();
}

bool WeightStore::IsCopy(const std::string& original, const std::string& copy) {
  const formats::TensorInfo* first = checkpoint_.Find(original);
  const formats::TensorInfo* second = checkpoint_.Find(copy);
  if (!reads() || first == nullptr || second == nullptr) return false;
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
  std::vector<int64_t> shape = rows.shape();
  shape.push_back(columns);
  // The limits on a model's settings keep this in range.
  const auto loaded_rows = static_cast<int>(rows.runs * rows.loaded_run());
  const formats::TensorInfo* tensor = Take(name, shape);
  if (tensor == nullptr) return {.rows = loaded_rows, .columns = columns};
  const int64_t row_bytes = RowBytes(tensor->type, columns);
  const auto read = [&](int64_t row, std::span<std::byte> out) {
    while (!out.empty()) {
      const int64_t within = row % rows.loaded_run();
      const bool is_padding = within >= rows.count;
      const int64_t count = std::min<int64_t>(
          std::ssize(out) / row_bytes, (is_padding ? rows.loaded_run() : rows.count) - within);
      const std::span<std::byte> part = out.first(count * row_bytes);
      if (is_padding) {
        std::ranges::fill(part, std::byte{0});
      } else {
        RW_RETURN_IF_ERROR(
            Read(*tensor, row / rows.loaded_run() * rows.total + rows.first + within, part));
      }
      out = out.subspan(part.size());
      row += count;
    }
    return OkStatus();
  };
  StatusOr<Matrix> matrix =
      backend_->LoadMatrix(tensor->type, loaded_rows, columns, round_halves_, read);
  Fail(WithContext(matrix.status(), name));
  if (matrix.ok() && rows.count == rows.total && !rows.stacked) matrices_[name] = *matrix;
  return std::move(matrix).value_or(Matrix{});
}

Matrix WeightStore::LoadHalfOfColumns(const std::string& name, int size, int half) {
  const formats::TensorInfo* tensor = Take(name, {size, 2 * int64_t{size}});
  if (tensor == nullptr) return {.rows = size, .columns = size};
  if (size % Info(tensor->type).block_size != 0) {
    Fail(Unimplemented("{}: half a row is not whole blocks of {}", name, Info(tensor->type).name));
    return {};
  }
  const int64_t half_bytes = RowBytes(tensor->type, size);
  const auto read = [&](int64_t first_row, std::span<std::byte> out) {
    std::vector<std::byte> whole(2 * out.size());
    RW_RETURN_IF_ERROR(Read(*tensor, first_row, whole));
    for (int64_t at = 0; at < std::ssize(out); at += half_bytes) {
      std::copy_n(&whole[2 * at + half * half_bytes], half_bytes, &out[at]);
    }
    return OkStatus();
  };
  StatusOr<Matrix> matrix = backend_->LoadMatrix(tensor->type, size, size, round_halves_, read);
  Fail(WithContext(matrix.status(), name));
  return std::move(matrix).value_or(Matrix{});
}

std::vector<float> WeightStore::ReadValues(const std::string& name,
                                           const std::vector<int64_t>& shape) {
  const formats::TensorInfo* tensor = Take(name, shape);
  if (tensor == nullptr) return {};
  std::vector<std::byte> stored(tensor->bytes());
  Fail(WithContext(Read(*tensor, 0, stored), name));
  std::vector<float> values(tensor->rows() * tensor->columns());
  DecodeValues(tensor->type, stored.data(), values);
  return values;
}

Buffer WeightStore::LoadVector(const std::string& name, RowRange range) {
  const std::vector<float> all = ReadValues(name, range.shape());
  if (!reads()) return {};
  std::vector<float> chosen(range.runs * range.loaded_run());
  for (int64_t run = 0; run < range.runs; ++run) {
    std::copy_n(&all[run * range.total + range.first], range.count,
                &chosen[run * range.loaded_run()]);
  }
  return UploadRow(std::move(chosen));
}

Buffer WeightStore::UploadRow(std::vector<float> values) {
  values.resize(RoundUp<size_t>(values.size(), 32));
  return Upload(std::as_bytes(std::span(values)));
}

void WeightStore::Skip(std::string_view start) {
  for (const formats::TensorInfo& tensor : checkpoint_.tensors()) {
    if (tensor.name.starts_with(start)) skipped_.insert(tensor.name);
  }
}

Buffer WeightStore::Upload(std::span<const std::byte> bytes) {
  if (!reads()) return {};
  StatusOr<Buffer> buffer = backend_->Allocate(std::ssize(bytes));
  Fail(buffer.status());
  if (!buffer.ok()) return {};
  backend_->Upload(bytes, buffer->get());
  return *std::move(buffer);
}

Status WeightStore::Finish() const {
  RW_RETURN_IF_ERROR(status_);
  for (const formats::TensorInfo& tensor : checkpoint_.tensors()) {
    if (loaded_.contains(tensor.name) || skipped_.contains(tensor.name)) continue;
    return Unimplemented("{}: this tensor is not supported in this architecture", tensor.name);
  }
  return OkStatus();
}

}  // namespace ropewalk::nn
