#include "runtime/formats/hf_rearranged.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/quant/codec.h"
#include "kernels/quant/compact_blocks.h"

namespace ropewalk::formats {
namespace {

// Gives the rows of a source, whatever its storage.
class SourceRows {
 public:
  SourceRows(const Rearrangement& form, std::span<const Safetensors::Tensor> parts,
             const Safetensors& stored, int64_t rows_wanted)
      : form_(form),
        parts_(parts),
        stored_(stored),
        type_(form.storage == Rearrangement::kMxfp4 ? DType::kMXFP4 : parts[0].info.type),
        columns_(form.source_shape.back()),
        row_bytes_(RowBytes(type_, columns_)),
        most_rows_(form.row ? 256 : rows_wanted) {}

  DType type() const { return type_; }

  // Valid until the next call.
  StatusOr<std::span<const std::byte>> Get(int64_t row) {
    if (row < first_ || (row - first_) * row_bytes_ >= std::ssize(held_)) {
      first_ = row;
      held_.resize(row_bytes_);
      RW_RETURN_IF_ERROR(Fetch());
    }
    return std::span<const std::byte>(held_).subspan((row - first_) * row_bytes_, row_bytes_);
  }

 private:
  Status ReadPart(int64_t part, int64_t offset, std::span<std::byte> out) const {
    return stored_.files[parts_[part].file].ReadAt(parts_[part].offset + offset, out);
  }

  Status Fetch() {
    if (form_.storage == Rearrangement::kTransposed) return FetchColumns();
    if (form_.storage == Rearrangement::kMxfp4) return FetchBlocks();
    const int64_t part_rows = parts_[0].info.bytes() / row_bytes_;
    return ReadPart(first_ / part_rows, first_ % part_rows * row_bytes_, held_);
  }

  // Many at once, since each takes a piece of every stored row.
  Status FetchColumns() {
    const int64_t rows = parts_[0].info.columns();
    const int64_t size = Info(type_).block_bytes;
    const int64_t count = std::min(most_rows_, rows - first_ % rows);
    held_.resize(count * row_bytes_);
    std::vector<std::byte> piece(count * size);
    for (int64_t column = 0; column < columns_; ++column) {
      RW_RETURN_IF_ERROR(
          ReadPart(0, ((first_ / rows * columns_ + column) * rows + first_ % rows) * size, piece));
      for (int64_t i = 0; i < count; ++i) {
        std::memcpy(&held_[i * row_bytes_ + column * size], &piece[i * size], size);
      }
    }
    return OkStatus();
  }

  Status FetchBlocks() {
    const int64_t blocks = columns_ / BlockMXFP4::kSize;
    std::vector<uint8_t> codes(blocks * 16);
    std::vector<uint8_t> exponents(blocks);
    RW_RETURN_IF_ERROR(ReadPart(0, first_ * blocks * 16, std::as_writable_bytes(std::span(codes))));
    RW_RETURN_IF_ERROR(ReadPart(1, first_ * blocks, std::as_writable_bytes(std::span(exponents))));
    for (int64_t b = 0; b < blocks; ++b) {
      BlockMXFP4 block = {exponents[b]};
      for (int i = 0; i < 16; ++i) {
        block.low[i] = NibbleAt(&codes[16 * b], i) | NibbleAt(&codes[16 * b], i + 16) << 4;
      }
      std::memcpy(&held_[b * sizeof(block)], &block, sizeof(block));
    }
    return OkStatus();
  }

  const Rearrangement& form_;
  std::span<const Safetensors::Tensor> parts_;
  const Safetensors& stored_;
  DType type_;
  int64_t columns_, row_bytes_, most_rows_;
  int64_t first_ = 0;
  std::vector<std::byte> held_;
};

StatusOr<TensorInfo> DescribeMxfp4(const Rearrangement& form,
                                   std::span<const Safetensors::Tensor> parts) {
  const TensorInfo source = {parts[0].info.name, DType::kMXFP4, form.source_shape};
  RW_RETURN_IF_ERROR(CheckShape(source));
  const int64_t blocks = source.bytes() / int64_t{sizeof(BlockMXFP4)};
  if (parts[0].info.bytes() != 16 * blocks || parts[1].info.bytes() != blocks) {
    return InvalidArgument("{} and its scales do not hold [{}] values", source.name,
                           fmt::join(source.shape, ", "));
  }
  return TensorInfo{"", DType::kMXFP4, form.shape};
}

}  // namespace

std::vector<std::string> StoredParts(const std::string& name, const Rearrangement& form) {
  if (form.storage == Rearrangement::kMxfp4) return {name + "_blocks", name + "_scales"};
  if (form.storage != Rearrangement::kStacked) return {name};
  std::vector<std::string> names;
  names.reserve(form.source_shape[0]);
  for (int64_t i = 0; i < form.source_shape[0]; ++i) {
    names.push_back(std::string(name).replace(name.find("{}"), 2, std::to_string(i)));
  }
  return names;
}

StatusOr<TensorInfo> DescribeRearranged(const Rearrangement& form,
                                        std::span<const Safetensors::Tensor> parts) {
  if (form.storage == Rearrangement::kMxfp4) return DescribeMxfp4(form, parts);
  std::vector<int64_t> expected = form.source_shape;
  if (form.storage == Rearrangement::kStacked) expected.erase(expected.begin());
  if (form.storage == Rearrangement::kTransposed) std::swap(expected.back(), expected.end()[-2]);
  for (const Safetensors::Tensor& part : parts) {
    if (part.info.shape != expected || part.info.type != parts[0].info.type) {
      return InvalidArgument("{}: expected {} of shape [{}], found {} of shape [{}]",
                             part.info.name, Info(parts[0].info.type).name,
                             fmt::join(expected, ", "), Info(part.info.type).name,
                             fmt::join(part.info.shape, ", "));
    }
  }
  const bool floats = form.as_floats || form.shape.size() == 1;
  return TensorInfo{"", floats ? DType::kF32 : parts[0].info.type, form.shape};
}

Status ReadRearranged(const Rearrangement& form, std::span<const Safetensors::Tensor> parts,
                      const Safetensors& stored, const TensorInfo& tensor, int64_t first_row,
                      std::span<std::byte> out) {
  const int64_t row_bytes = RowBytes(tensor.type, tensor.columns());
  if (form.storage == Rearrangement::kPlain && !form.row && !form.column &&
      form.convert == nullptr && tensor.type == parts[0].info.type) {
    return stored.files[parts[0].file].ReadAt(parts[0].offset + first_row * row_bytes, out);
  }
  SourceRows source(form, parts, stored, std::ssize(out) / row_bytes);
  const int64_t size = Info(tensor.type).block_bytes;
  std::vector<float> floats;
  for (int64_t row = first_row; !out.empty(); ++row, out = out.subspan(row_bytes)) {
    RW_ASSIGN_OR_RETURN(std::span<const std::byte> bytes,
                        source.Get(form.row ? form.row(row) : row));
    if (tensor.type == DType::kF32) {
      floats.resize(form.source_shape.back());
      DecodeValues(source.type(), bytes.data(), floats);
      if (form.convert != nullptr) std::ranges::transform(floats, floats.begin(), form.convert);
      bytes = std::as_bytes(std::span(floats));
    }
    if (!form.column) std::ranges::copy(bytes, out.begin());
    for (int64_t column = 0; form.column && column < tensor.columns(); ++column) {
      std::memcpy(&out[column * size], &bytes[form.column(column) * size], size);
    }
  }
  return OkStatus();
}

}  // namespace ropewalk::formats
