#include "tests/support/device_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/half.h"
#include "runtime/formats/codec.h"

namespace ropewalk {
namespace {

// Where a block's f16 fields are.
std::vector<int> HalfOffsets(DType type) {
  const int end = Info(type).block_bytes;
  if (type == DType::kQ6_K || type == DType::kQ3_K) return {end - 2};
  if (type == DType::kQ2_K) return {end - 4, end - 2};
  if (type == DType::kIQ1_M || type == DType::kMXFP4) return {};
  const bool has_min =
      type == DType::kQ4_1 || type == DType::kQ5_1 || type == DType::kQ4_K || type == DType::kQ5_K;
  return has_min ? std::vector{0, 2} : std::vector{0};
}

}  // namespace

// Not the standard distributions, whose values differ from one library to the next.
std::vector<float> Normal(Random& random, size_t count, float deviation) {
  std::vector<float> values(count);
  for (float& value : values) {
    double sum = -1.5;
    for (int i = 0; i < 3; ++i) sum += static_cast<double>(random()) * 0x1p-32;
    value = static_cast<float>(2 * sum * deviation);
  }
  return values;
}

int Between(Random& random, int least, int most) {
  return least + static_cast<int>(random() % (most - least + 1));
}

std::vector<uint32_t> Bits(std::span<const float> values) {
  std::vector<uint32_t> bits;
  for (const float value : values) bits.push_back(std::bit_cast<uint32_t>(value));
  return bits;
}

DeviceRows::DeviceRows(Backend& backend, std::span<const float> values, int width)
    : backend_(&backend), rows_{nullptr, static_cast<int>(values.size() / width), width} {
  std::vector<float> padded(rows_.count * Rows::Stride(width), NAN);
  for (int row = 0; row < rows_.count; ++row) {
    std::copy_n(&values[row * width], width, &padded[row * Rows::Stride(width)]);
  }
  memory_ = backend.Allocate(padded.size() * sizeof(float)).value();
  rows_.data = reinterpret_cast<float*>(memory_.get());
  backend.Upload(std::as_bytes(std::span(padded)), rows_.data);
}

DeviceRows::DeviceRows(Backend& backend, int count, int width)
    : DeviceRows(backend, std::vector<float>(count * width, NAN), width) {}

std::vector<float> DeviceRows::Read() const {
  std::vector<float> values(rows_.count * rows_.width);
  for (int row = 0; row < rows_.count; ++row) {
    backend_->Download(rows_[row], std::as_writable_bytes(
                                       std::span(values).subspan(row * rows_.width, rows_.width)));
  }
  return values;
}

StoredMatrix::StoredMatrix(Random& random, DType type, int rows, int columns)
    : type(type),
      rows(rows),
      columns(columns),
      bytes(rows * RowBytes(type, columns)),
      values(rows * columns) {
  if (IsQuantized(type)) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    TameScales(random);
  } else {
    EncodeValues(type, Normal(random, values.size(), 0.05F), bytes.data());
  }
  DecodeValues(type, bytes.data(), values);
}

void StoredMatrix::TameScales(Random& random) {
  const int block_bytes = Info(type).block_bytes;
  for (size_t block = 0; block < bytes.size(); block += block_bytes) {
    for (const int offset : HalfOffsets(type)) {
      const uint16_t half = FloatToHalf(Normal(random, 1, 0.002F)[0]);
      std::memcpy(&bytes[block + offset], &half, sizeof(half));
    }
    if (type == DType::kMXFP4) bytes[block] = static_cast<std::byte>(Between(random, 117, 122));
    // The top nibble of its scale.
    std::byte& last = bytes[block + block_bytes - 1];
    if (type == DType::kIQ1_M) last = (last & std::byte{0x8F}) | std::byte{0x10};
  }
}

Matrix StoredMatrix::LoadOn(Backend& backend) const {
  const auto read = [&](int64_t first_row, std::span<std::byte> out) {
    std::copy_n(&bytes[first_row * RowBytes(type, columns)], out.size(), out.data());
    return OkStatus();
  };
  return backend.LoadMatrix(type, rows, columns, read).value();
}

}  // namespace ropewalk
