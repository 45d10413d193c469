// An accepted socket, with or without TLS. Hiding which keeps Asio's templates to one file.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

namespace ropewalk {

// For the port's thread alone. One read and one write may be under way at a time. Their callbacks
// never run before the call returns, and must keep the channel and the buffer alive.
class ByteChannel {
 public:
  // Told how many bytes moved. None means that the connection is over.
  using Moved = std::function<void(size_t)>;

  virtual ~ByteChannel() = default;

  // Does the TLS handshake, if there is one, and tells whether it went well.
  virtual void Open(std::function<void(bool)> opened) = 0;
  virtual void ReadSome(std::span<char> into, Moved moved) = 0;
  virtual void WriteSome(std::string_view bytes, Moved moved) = 0;
  // Tells the client that nothing more will come.
  virtual void EndWrites() = 0;
  virtual void Close() = 0;
};

}  // namespace ropewalk
