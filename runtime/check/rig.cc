#include "runtime/check/rig.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace ropewalk {

std::byte* Rig::PutBytes(std::span<const std::byte> bytes) {
  StatusOr<Buffer> buffer = backend_.Allocate(std::ssize(bytes));
  status_.Update(buffer.status());
  if (!buffer.ok()) return nullptr;
  backend_.Upload(bytes, buffer->get());
  return buffers_.emplace_back(*std::move(buffer)).get();
}

Rows Rig::PutRows(std::span<const float> values, int width) {
  return {Put(PadRows(values, width)), static_cast<int>(values.size() / width), width};
}

Rows Rig::RandomRows(int count, int width, float deviation) {
  return PutRows(Normal(random_, count * width, deviation), width);
}

Rows Rig::BlankRows(int count, int width) {
  return PutRows(std::vector<float>(count * width, NAN), width);
}

const Matrix* Rig::RandomMatrix(DType type, int rows, int columns) {
  const std::vector<std::byte> stored = RandomWeights(random_, type, rows, columns);
  StatusOr<Matrix> matrix =
      backend_.LoadMatrix(type, rows, columns, [&](int64_t first_row, std::span<std::byte> out) {
        std::copy_n(&stored[first_row * RowBytes(type, columns)], out.size(), out.data());
        return OkStatus();
      });
  status_.Update(matrix.status());
  return &matrices_.emplace_back(std::move(matrix).value_or(Matrix{}));
}

void Rig::Begin(std::string kernel, double tolerance) {
  results_.push_back({std::move(kernel), tolerance});
}

void Rig::Run(const std::function<void(Backend&)>& ops) {
  if (status_.ok()) {
    ops(backend_);
    status_.Update(backend_.EndStep());
  }
  results_.back().status.Update(status_);
}

std::vector<float> Rig::Read(Rows rows) {
  std::vector<float> padded(rows.count * Rows::Stride(rows.width));
  Run([&](Backend& backend) {
    backend.Download(rows.data, std::as_writable_bytes(std::span(padded)));
  });
  std::vector<float> values;
  for (int row = 0; row < rows.count; ++row) {
    const float* first = &padded[row * Rows::Stride(rows.width)];
    values.insert(values.end(), first, first + rows.width);
  }
  return values;
}

void Rig::Keep(Rows rows) {
  for (const float value : Read(rows)) Keep(value);
}

void Rig::RequireSameBits(Rows rows, Rows earlier) {
  const std::vector<float> now = Read(rows);
  const std::vector<float> then = Read(earlier);
  for (size_t i = 0; i < now.size(); ++i) {
    if (std::bit_cast<uint32_t>(now[i]) == std::bit_cast<uint32_t>(then[i])) continue;
    return results_.back().status.Update(DataLoss(
        "value {} of {} is {}, and {} in a batch of another size", i, now.size(), now[i], then[i]));
  }
}

}  // namespace ropewalk
