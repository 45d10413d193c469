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

std::vector<float> ExactActivations(check::Random& random, int count) {
  std::vector<float> x(count);
  for (int first = 0; first < count; first += 32) {
    const float scale = std::ldexp(1.0F, check::Between(random, -9, -5));
    for (int i = first; i < std::min(first + 32, count); ++i) {
      x[i] = scale * static_cast<float>(i == first ? 127 : check::Between(random, -127, 127));
    }
  }
  return x;
}

StoredMatrix::StoredMatrix(check::Random& random, check::WeightKind kind, int rows, int columns)
    : type(kind.type),
      rounded(kind.rounded),
      rows(rows),
      columns(columns),
      bytes(check::RandomWeights(random, type, rows, columns)),
      values(rows * columns) {
  DecodeValues(type, bytes.data(), values);
  for (int first = 0, count = 0; rounded && first < rows * columns; first += count) {
    count = std::min(kChunkColumns, columns - first % columns);
    const WideChunk chunk = RoundHalves(type, &bytes[RowBytes(type, first)], count);
    for (int i = 0; i < count; ++i)
      values[first + i] = chunk.scale * static_cast<float>(chunk.codes[i]);
  }
}

Matrix StoredMatrix::LoadOn(kernels::Backend& backend) const {
  const auto read = [&](int64_t first_row, std::span<std::byte> out) {
    std::copy_n(&bytes[first_row * RowBytes(type, columns)], out.size(), out.data());
    return OkStatus();
  };
  return backend.LoadMatrix(type, rows, columns, rounded, read).value();
}

}  // namespace ropewalk
