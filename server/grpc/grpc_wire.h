// What gRPC adds to HTTP/2, as its document "gRPC over HTTP2" has it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "server/access/caller.h"

namespace google::protobuf {
class Descriptor;
}

namespace ropewalk::server::rpc {

// Each message follows a flag and its length.
inline constexpr size_t kMessagePrefixBytes = 5;

struct MessagePrefix {
  bool compressed = false;
  size_t length = 0;

  // `bytes` has kMessagePrefixBytes.
  static MessagePrefix Read(std::string_view bytes);
  void Write(char* bytes) const;
};

// The value of grpc-timeout. Nothing if it is malformed, or too long to matter.
std::optional<std::chrono::nanoseconds> ParseGrpcTimeout(std::string_view text);

// As grpc-message carries it.
std::string PercentEncoded(std::string_view text);

Status MessageTooLarge(size_t max_bytes);

// Takes gzip and deflate. The result is held in `memory` as it grows.
StatusOr<std::string> Inflate(std::string_view compressed, size_t max_bytes,
                              const access::CallMemory& memory);

// About the most memory that parsing `wire` as this type takes. Two bytes can stand for a message
// of hundreds, so the length alone says little.
// Nothing if it is malformed. It must then not be parsed, since the parser reserves whatever length
// a field claims.
std::optional<int64_t> ParsedFootprint(const google::protobuf::Descriptor& type,
                                       std::string_view wire);

}  // namespace ropewalk::server::rpc
