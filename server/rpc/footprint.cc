#include "server/rpc/footprint.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

namespace ropewalk {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// An object on the heap, and its place in a list that has room to grow.
constexpr int64_t kObjectBytes = 64;
constexpr int64_t kFieldBytes = 24;
constexpr int64_t kNumberBytes = 16;
constexpr int kMaxNesting = 100;  // where Protobuf gives up

int64_t PackedFootprint(const FieldDescriptor& field, std::string_view numbers) {
  const auto type = static_cast<WireFormatLite::FieldType>(field.type());
  if (WireFormatLite::WireTypeForFieldType(type) != WireFormatLite::WIRETYPE_VARINT) {
    return std::ssize(numbers);
  }
  const bool wide = field.cpp_type() == FieldDescriptor::CPPTYPE_INT64 ||
                    field.cpp_type() == FieldDescriptor::CPPTYPE_UINT64;
  return std::ranges::count_if(numbers, [](char byte) { return (byte & 0x80) == 0; }) *
         (wide ? kNumberBytes : kNumberBytes / 2);
}

std::optional<int64_t> Footprint(const Descriptor& type, std::string_view wire, int depth) {
  if (depth > kMaxNesting) return std::nullopt;
  const int size = static_cast<int>(wire.size());
  CodedInputStream input(reinterpret_cast<const uint8_t*>(wire.data()), size);
  int64_t bytes = kObjectBytes + kFieldBytes * type.field_count();
  for (int start = 0; start < size; start = input.CurrentPosition()) {
    const uint32_t tag = input.ReadTag();
    const WireFormatLite::WireType wire_type = WireFormatLite::GetTagWireType(tag);
    if (wire_type != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&input, tag)) return std::nullopt;
      // Groups are unknown to us, and nest at a byte for each object.
      const bool group = wire_type == WireFormatLite::WIRETYPE_START_GROUP;
      bytes += group ? kObjectBytes * (input.CurrentPosition() - start) : 2 * kNumberBytes;
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) return std::nullopt;
    const std::string_view value = wire.substr(input.CurrentPosition() - length, length);
    const FieldDescriptor* field = type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    if (field != nullptr && field->message_type() != nullptr) {
      const std::optional<int64_t> inner = Footprint(*field->message_type(), value, depth + 1);
      if (!inner) return std::nullopt;
      bytes += *inner;
    } else if (field != nullptr && field->is_packable()) {
      bytes += PackedFootprint(*field, value);
    } else {
      bytes += kObjectBytes + length;
    }
  }
  return bytes;
}

}  // namespace

std::optional<int64_t> ParsedFootprint(const Descriptor& type, std::string_view wire) {
  return Footprint(type, wire, 0);
}

}  // namespace ropewalk
