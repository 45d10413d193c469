// Parses and checks the header of one GGUF file.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>

#include "kernels/numeric/math.h"
#include "runtime/formats/gguf.h"

namespace ropewalk::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

// Reads a header from front to back. After the first error it yields zeros and keeps that error,
// so callers check status() once for several reads.
class Cursor {
 public:
  Cursor(const File& file, int64_t whole_size) : file_(file), whole_size_(whole_size) {}

  const Status& status() const { return status_; }
  int64_t position() const { return position_; }

  template <typename T>
  T Read() {
    T value{};
    if constexpr (std::is_same_v<T, bool>) {
      value = Read<uint8_t>() != 0;
    } else if constexpr (std::is_same_v<T, std::string>) {
      value.resize(ReadCount(1));
      Fill(std::as_writable_bytes(std::span(value)));
    } else if constexpr (kIsArray<T>) {
      value = ReadArray<typename T::value_type>();
    } else {
      Fill(std::as_writable_bytes(std::span(&value, 1)));
    }
    return value;
  }

 private:
  static constexpr int64_t kBufferBytes = 1 << 16;

  template <typename T>
  std::vector<T> ReadArray() {
    constexpr bool kStrings = std::is_same_v<T, std::string>;
    const uint64_t count = ReadCount(kStrings ? sizeof(uint64_t) : sizeof(T));
    if (kStrings) strings_ += count;
    if (strings_ > kMaxGgufStrings) {
      status_.Update(InvalidArgument("the header has more than {} strings", kMaxGgufStrings));
      return {};
    }
    std::vector<T> items(count);
    for (uint64_t i = 0; i < count && status_.ok(); ++i) items[i] = Read<T>();
    return items;
  }

  // A count is believed only if that many items fit in what is left.
  uint64_t ReadCount(uint64_t item_bytes) {
    const auto count = Read<uint64_t>();
    return Fits(count, item_bytes) ? count : 0;
  }

  bool Fits(uint64_t count, uint64_t item_bytes) {
    if (!status_.ok()) return false;
    if (count > (whole_size_ - position_) / item_bytes) {
      status_ = DataLoss(
          "the file is truncated or corrupt: it has {} bytes, but needs {} x {} from byte {}",
          whole_size_, count, item_bytes, position_);
    } else if (count > (kMaxGgufHeaderBytes - position_) / item_bytes) {
      status_ = InvalidArgument("the header is longer than {} bytes", kMaxGgufHeaderBytes);
    } else if (count > (file_.size() - position_) / item_bytes) {
      status_ = absl::OutOfRangeError("the header goes on");
    }
    return status_.ok();
  }

  void Fill(std::span<std::byte> out) {
    if (out.empty() || !Fits(1, out.size())) return;
    while (!out.empty()) {
      if (unread_.empty()) {
        buffer_.resize(std::min(kBufferBytes, file_.size() - position_));
        status_ = file_.ReadAt(position_, buffer_);
        if (!status_.ok()) return;
        unread_ = buffer_;
      }
      const size_t count = std::min(out.size(), unread_.size());
      std::memcpy(out.data(), unread_.data(), count);
      out = out.subspan(count);
      unread_ = unread_.subspan(count);
      position_ += count;
    }
  }

  const File& file_;
  int64_t whole_size_;
  Status status_;
  int64_t position_ = 0;
  int64_t strings_ = 0;
  std::vector<std::byte> buffer_;
  std::span<const std::byte> unread_;
};

template <size_t... kIndex>
MetadataValue ReadAlternative(Cursor& cursor, size_t index, std::index_sequence<kIndex...>) {
  static constexpr std::array kReaders = {+[](Cursor& from) {
    return MetadataValue(std::in_place_index<kIndex>,
                         from.Read<std::variant_alternative_t<kIndex, MetadataValue>>());
  }...};
  return kReaders[index](cursor);
}

StatusOr<MetadataValue> ReadValue(Cursor& cursor) {
  auto type = cursor.Read<uint32_t>();
  const bool is_array = type == kGgufArrayType;
  if (is_array) type = cursor.Read<uint32_t>();
  if (type == kGgufArrayType) return Unimplemented("arrays of arrays are not supported");
  if (type > kGgufScalarTypes) return InvalidArgument("unknown value type {}", type);
  const size_t index = type - (type > kGgufArrayType ? 1 : 0) + (is_array ? kGgufScalarTypes : 0);
  MetadataValue value =
      ReadAlternative(cursor, index, std::make_index_sequence<2 * kGgufScalarTypes>());
  RW_RETURN_IF_ERROR(cursor.status());
  return value;
}

StatusOr<std::string> ReadName(Cursor& cursor, std::string_view what) {
  auto name = cursor.Read<std::string>();
  RW_RETURN_IF_ERROR(cursor.status());
  if (name.empty() || name.size() > kMaxNameBytes) {
    return InvalidArgument("a {} has {} bytes; expected 1 to {}", what, name.size(), kMaxNameBytes);
  }
  return name;
}

StatusOr<DType> WeightType(uint32_t number, std::string_view tensor) {
  std::vector<std::string_view> supported;
  for (const DTypeInfo& info : AllDTypes()) {
    if (static_cast<uint32_t>(info.type) == number) return info.type;
    supported.push_back(info.name);
  }
  static constexpr std::pair<uint32_t, std::string_view> kOthers[] = {
      {9, "Q8_1"},   {15, "Q8_K"},  {24, "I8"},       {25, "I16"},      {26, "I32"},
      {27, "I64"},   {28, "F64"},   {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"},
      {34, "TQ1_0"}, {35, "TQ2_0"}, {40, "NVFP4"},    {41, "Q1_0"},     {42, "Q2_0"}};
  std::string name = fmt::format("number {}", number);
  for (const auto& [other, other_name] : kOthers) {
    if (other == number) name = other_name;
  }
  return Unimplemented("{}: weight type {} is not supported; the supported types are {}", tensor,
                       name, fmt::join(supported, ", "));
}

// The offset in the result still counts from the start of the data.
StatusOr<StoredTensor> ReadTensor(Cursor& cursor, int64_t alignment) {
  TensorInfo info;
  RW_ASSIGN_OR_RETURN(info.name, ReadName(cursor, "tensor name"));
  const auto dimensions = cursor.Read<uint32_t>();
  if (dimensions > kMaxDimensions) {
    return InvalidArgument("{}: has {} dimensions; the limit is {}", info.name, dimensions,
                           kMaxDimensions);
  }
  info.shape.assign(std::max(dimensions, 1U), 1);
  for (uint32_t i = dimensions; i > 0; --i) info.shape[i - 1] = cursor.Read<int64_t>();
  const auto type = cursor.Read<uint32_t>();
  const auto offset = cursor.Read<uint64_t>();
  RW_RETURN_IF_ERROR(WithContext(cursor.status(), info.name));
  RW_ASSIGN_OR_RETURN(info.type, WeightType(type, info.name));
  RW_RETURN_IF_ERROR(CheckShape(info));
  if (offset % alignment != 0 || offset >= uint64_t{1} << 62) {
    return InvalidArgument("{}: offset {} must be a multiple of {} below 2^62", info.name, offset,
                           alignment);
  }
  return StoredTensor{std::move(info), static_cast<int64_t>(offset)};
}

Status ReadSignature(Cursor& cursor) {
  const auto magic = cursor.Read<std::array<char, 4>>();
  const auto version = cursor.Read<uint32_t>();
  RW_RETURN_IF_ERROR(cursor.status());
  if (std::string_view(magic.data(), magic.size()) != kGgufMagic) {
    return InvalidArgument("not a GGUF file: it does not start with the magic \"GGUF\"");
  }
  if (version == 2 || version == 3) return OkStatus();
  if (version == 2U << 24 || version == 3U << 24) {
    return Unimplemented("big-endian GGUF files are not supported");
  }
  return Unimplemented("GGUF version {} is not supported; versions 2 and 3 are", version);
}

}  // namespace

StatusOr<GgufHeader> ReadGgufHeader(const File& file, int64_t whole_size) {
  RW_RETURN_IF_ERROR(CheckNotPlaceholder(file));
  Cursor cursor(file, whole_size);
  RW_RETURN_IF_ERROR(ReadSignature(cursor));
  const auto tensor_count = cursor.Read<uint64_t>();
  const auto key_count = cursor.Read<uint64_t>();
  RW_RETURN_IF_ERROR(cursor.status());
  if (tensor_count > kMaxTensors) {
    return InvalidArgument("the tensor count is {}; the limit is {}", tensor_count, kMaxTensors);
  }
  if (key_count > kMaxGgufKeys) {
    return InvalidArgument("the key count is {}; the limit is {}", key_count, kMaxGgufKeys);
  }

  GgufHeader header;
  for (uint64_t i = 0; i < key_count; ++i) {
    RW_ASSIGN_OR_RETURN(const std::string key, ReadName(cursor, "key"));
    if (header.metadata.Find(key) != nullptr) return InvalidArgument("key {} appears twice", key);
    StatusOr<MetadataValue> value = ReadValue(cursor);
    RW_RETURN_IF_ERROR(WithContext(value.status(), key));
    header.metadata.Set(key, *std::move(value));
  }

  RW_ASSIGN_OR_RETURN(const int64_t alignment,
                      header.metadata.GetInt("general.alignment", kGgufDefaultAlignment));
  if (alignment > 1 << 30 || alignment < 1 || (alignment & (alignment - 1)) != 0) {
    return InvalidArgument("general.alignment is {}; expected a power of two up to 2^30",
                           alignment);
  }
  for (uint64_t i = 0; i < tensor_count; ++i) {
    RW_ASSIGN_OR_RETURN(header.tensors.emplace_back(), ReadTensor(cursor, alignment));
  }
  const int64_t data_start = RoundUp(cursor.position(), alignment);
  for (StoredTensor& tensor : header.tensors) tensor.offset += data_start;
  RW_RETURN_IF_ERROR(CheckPlacement(header.tensors, whole_size));
  return header;
}

}  // namespace ropewalk::formats
