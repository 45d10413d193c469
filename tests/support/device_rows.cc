#include "tests/support/device_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/quant/codec.h"

namespace ropewalk {

std::vector<uint32_t> Bits(std::span<const float> values) {
  std::vector<uint32_t> bits;
  for (const float value : values) bits.push_back(std::bit_cast<uint32_t>(value));
  return bits;
}

DeviceRows::DeviceRows(kernels::Backend& backend, std::span<const float> values, int width)
    : backend_(&backend), rows_{nullptr, static_cast<int>(values.size() / width), width} {
  const std::vector<float> padded = check::PadRows(values, width);
  memory_ = backend.Allocate(padded.size() * sizeof(float)).value();
  rows_.data = reinterpret_cast<float*>(memory_.get());
  backend.Upload(std::as_bytes(std::span(padded)), rows_.data);
}

DeviceRows::DeviceRows(kernels::Backend& backend, int count, int width)
    : DeviceRows(backend, std::vector<float>(count * width, NAN), width) {}

std::vector<float> DeviceRows::Read() const {
  std::vector<float> values(rows_.count * rows_.width);
  for (int row = 0; row < rows_.count; ++row) {
    backend_->Download(rows_[row], std::as_writable_bytes(
                                       std::span(values).subspan(row * rows_.width, rows_.width)));
  }
  return values;
}

StoredMatrix::StoredMatrix(check::Random& random, DType type, int rows, int columns)
    : type(type),
      rows(rows),
      columns(columns),
      bytes(check::RandomWeights(random, type, rows, columns)),
      values(rows * columns) {
  DecodeValues(type, bytes.data(), values);
}

Matrix StoredMatrix::LoadOn(kernels::Backend& backend) const {
  const auto read = [&](int64_t first_row, std::span<std::byte> out) {
    std::copy_n(&bytes[first_row * RowBytes(type, columns)], out.size(), out.data());
    return OkStatus();
  };
  return backend.LoadMatrix(type, rows, columns, read).value();
}

}  // namespace ropewalk
