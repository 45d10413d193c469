#include "runtime/check/rig.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/numeric/half.h"
#include "kernels/ops/operands.h"
#include "kernels/quant/block_types.h"
#include "kernels/quant/codec.h"

namespace ropewalk::check {

namespace {

// Where a block's f16 fields are.
std::vector<int> HalfOffsets(DType type) {
  std::vector<int> offsets;
  VisitBlock(type, [&]<typename Block>(Block*) {
    if constexpr (requires { &Block::d; }) offsets.push_back(offsetof(Block, d));
    if constexpr (requires { &Block::m; }) offsets.push_back(offsetof(Block, m));
    if constexpr (requires { &Block::dmin; }) offsets.push_back(offsetof(Block, dmin));
  });
  return offsets;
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

std::vector<WeightKind> WeightKind::All() {
  std::vector<WeightKind> kinds;
  for (const DTypeInfo& info : AllDTypes()) {
    kinds.push_back({info.type});
    if (IsHalf(info.type)) kinds.push_back({info.type, /*rounded=*/true});
  }
  return kinds;
}

std::string WeightKind::Name() const {
  return fmt::format("{}{}", Info(type).name, rounded ? " rounded" : "");
}

std::vector<float> PadRows(std::span<const float> values, int width) {
  const auto count = static_cast<int>(values.size() / width);
  std::vector<float> padded(count * Rows::Stride(width), NAN);
  for (int row = 0; row < count; ++row) {
    std::copy_n(&values[row * width], width, &padded[row * Rows::Stride(width)]);
  }
  return padded;
}

std::vector<std::byte> RandomWeights(Random& random, DType type, int rows, int columns) {
  std::vector<std::byte> bytes(rows * RowBytes(type, columns));
  if (IsQuantized(type)) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    TameScales(random, type, bytes);
  } else {
    EncodeValues(type, Normal(random, int64_t{rows} * columns, 0.05F), bytes.data());
  }
  return bytes;
}

void TameScales(Random& random, DType type, std::span<std::byte> blocks) {
  const int block_bytes = Info(type).block_bytes;
  const std::vector<int> offsets = HalfOffsets(type);
  for (size_t block = 0; block < blocks.size(); block += block_bytes) {
    for (const int offset : offsets) {
      const uint16_t half = FloatToHalf(Normal(random, 1, 0.002F)[0]);
      std::memcpy(&blocks[block + offset], &half, sizeof(half));
    }
    if (type == DType::kMXFP4) blocks[block] = static_cast<std::byte>(Between(random, 117, 122));
    // The top nibble of its scale.
    std::byte& last = blocks[block + block_bytes - 1];
    if (type == DType::kIQ1_M) last = (last & std::byte{0x8F}) | std::byte{0x10};
  }
}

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

const Matrix* Rig::RandomMatrix(WeightKind kind, int rows, int columns) {
  const DType type = kind.type;
  const std::vector<std::byte> stored = RandomWeights(random_, type, rows, columns);
  StatusOr<Matrix> matrix = backend_.LoadMatrix(
      type, rows, columns, kind.rounded, [&](int64_t first_row, std::span<std::byte> out) {
        std::copy_n(&stored[first_row * RowBytes(type, columns)], out.size(), out.data());
        return OkStatus();
      });
  status_.Update(matrix.status());
  return &matrices_.emplace_back(std::move(matrix).value_or(Matrix{}));
}

void Rig::Begin(std::string kernel) { results_.push_back({std::move(kernel)}); }

void Rig::Run(const std::function<void(kernels::Backend&)>& ops) {
  if (status_.ok()) {
    ops(backend_);
    status_.Update(backend_.EndStep());
  }
  results_.back().status.Update(status_);
}

std::vector<float> Rig::Read(Rows rows) {
  std::vector<float> padded(rows.count * Rows::Stride(rows.width));
  Run([&](kernels::Backend& backend) {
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

}  // namespace ropewalk::check
