// A TCP port whose connections all run on one thread. Boost stays behind this header, since it is
// slow to compile.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/shares.h"
#include "base/status.h"
#include "base/task_pool.h"
#include "server/access/credentials.h"
#include "server/net/listen_address.h"

namespace ropewalk::server::net {

// An accepted socket, with or without TLS. Hiding which keeps Asio's templates to one file.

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

// What a port's connections share.
struct PortCommons {
  // Runs a task on the port's thread. Any thread may call it, even once the port is gone.
  std::function<void(Task)> post;
  // A connection takes one to be busy. The rest are kept for probes, and for telling clients to
  // come back later.
  Shares busy_places;
};

// One client. For the port's thread alone. A read that is under way keeps it alive.
class PortConnection {
 public:
  using Time = std::chrono::steady_clock::time_point;

  virtual ~PortConnection() = default;

  virtual void Start() = 0;
  virtual void Close() = 0;
  // Comes about once a second. While the port is `stopping` it comes often, and the connection
  // closes as soon as that cuts no answer.
  virtual void Tick(Time now, bool stopping) = 0;

  virtual bool closed() const = 0;
  // Unset while it is busy. The one that has been idle longest gives way to a new one.
  virtual std::optional<Time> idle_since() const = 0;
};

struct PortOptions {
  std::optional<ListenAddress> address;  // without one, it has only what Adopt is given
  // Asked for each new connection. Without material, there is no TLS.
  std::function<std::shared_ptr<const access::TlsMaterial>()> tls;
  // Each connection counts against it, and a port has no more than fill a quarter.
  std::shared_ptr<Shares> memory;
  bool http2 = false;
};

// Destroying it closes the port, gives open answers a moment, and closes every connection.
class Port {
 public:
  using Maker =
      std::function<std::shared_ptr<PortConnection>(std::unique_ptr<ByteChannel>, PortCommons&)>;

  static StatusOr<std::unique_ptr<Port>> Open(PortOptions options, Maker make);
  virtual ~Port() = default;

  virtual int number() const = 0;
  // Takes over a connected socket. Thread-safe.
  virtual void Adopt(int socket) = 0;
};

}  // namespace ropewalk::server::net
