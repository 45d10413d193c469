#include "server/grpc/grpc_wire.h"

#define ZLIB_CONST
#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <memory>

namespace ropewalk::server::rpc {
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

MessagePrefix MessagePrefix::Read(std::string_view bytes) {
  MessagePrefix prefix{bytes[0] != 0};
  for (const char byte : bytes.substr(1)) {
    prefix.length = prefix.length << 8 | static_cast<uint8_t>(byte);
  }
  return prefix;
}

void MessagePrefix::Write(char* bytes) const {
  bytes[0] = compressed ? 1 : 0;
  for (int i = 0; i < 4; ++i) bytes[1 + i] = static_cast<char>(length >> (24 - 8 * i));
}

std::optional<std::chrono::nanoseconds> ParseGrpcTimeout(std::string_view text) {
  constexpr std::string_view kUnits = "numSMH";
  constexpr double kNanoseconds[] = {1, 1e3, 1e6, 1e9, 60e9, 3600e9};
  // Longer ones would overflow the steady clock.
  constexpr std::chrono::years kLongest{10};
  if (text.size() < 2) return std::nullopt;
  uint32_t count = 0;
  const auto [end, error] = std::from_chars(&text.front(), &text.back(), count);
  const size_t unit = kUnits.find(text.back());
  if (error != std::errc() || end != &text.back() || unit == std::string_view::npos) return {};
  const std::chrono::duration<double, std::nano> time(count * kNanoseconds[unit]);
  if (time > kLongest) return std::nullopt;
  return std::chrono::duration_cast<std::chrono::nanoseconds>(time);
}

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (size_t i = 0; i < text.size(); ++i) {
    // A header's value may neither start nor end with a space.
    const bool inside = i > 0 && i + 1 < text.size();
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool plain = (byte > ' ' && byte <= '~' && byte != '%') || (byte == ' ' && inside);
    encoded += plain ? std::string(1, text[i]) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

Status MessageTooLarge(size_t max_bytes) {
  return ResourceExhausted("the message is over the limit of {} bytes", max_bytes);
}

StatusOr<std::string> Inflate(std::string_view compressed, size_t max_bytes,
                              const access::CallMemory& memory) {
  constexpr int kEitherHeader = 32;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK)
    return Internal("zlib did not start");
  const std::unique_ptr<z_stream, int (*)(z_streamp)> ending(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
  stream.avail_in = static_cast<uInt>(compressed.size());
  std::string plain;
  int outcome = Z_OK;
  while (outcome == Z_OK && stream.total_out <= max_bytes) {
    const size_t size = std::min(2 * plain.size() + 1024, max_bytes + 1);
    RW_RETURN_IF_ERROR(memory.Hold(static_cast<int64_t>(size - plain.size())));
    plain.resize(size);
    stream.next_out = reinterpret_cast<Bytef*>(plain.data()) + stream.total_out;
    stream.avail_out = static_cast<uInt>(size - stream.total_out);
    outcome = inflate(&stream, Z_NO_FLUSH);
  }
  if (stream.total_out > max_bytes) return MessageTooLarge(max_bytes);
  if (outcome != Z_STREAM_END) return InvalidArgument("the message is not valid gzip or deflate");
  plain.resize(stream.total_out);
  return plain;
}

std::optional<int64_t> ParsedFootprint(const Descriptor& type, std::string_view wire) {
  return Footprint(type, wire, 0);
}

}  // namespace ropewalk::server::rpc
