// One client's HTTP/2 connection to the gRPC port. nghttp2 speaks the protocol.
#pragma once

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "server/grpc/call.h"
#include "server/net/port.h"

struct nghttp2_session;

namespace ropewalk::server::rpc {

// What the port serves. It outlives the connections.
struct RpcRoutes {
  api::ServiceContext server;
  std::map<std::string, Method, std::less<>> methods;  // by path
  std::chrono::seconds max_connection_age{0};
  std::weak_ptr<void> lease;  // each call holds it
};

class GrpcConnection final : public net::PortConnection,
                             public std::enable_shared_from_this<GrpcConnection> {
 public:
  GrpcConnection(std::unique_ptr<net::ByteChannel> channel, net::PortCommons& commons,
                 const RpcRoutes& routes);
  ~GrpcConnection() override;

  void Start() override;
  void Close() override;
  void Tick(Time now, bool stopping) override;
  bool closed() const override { return closed_; }
  std::optional<Time> idle_since() const override;

  // For its streams.
  const RpcRoutes& routes() const { return routes_; }
  const std::function<void(Task)>& post() const { return commons_.post; }
  nghttp2_session* session() const { return session_; }
  // Sends what has been submitted, after the tasks that already wait have added theirs.
  void FlushSoon();
  // The connection is busy while it has calls that were let in.
  Status AddCall(const std::string& holder);
  void RemoveCall();
  // For other streams. A few are free, so that a probe always has one, and the rest cost `bytes`.
  std::optional<access::CallMemory> TakeStrangersPlace(int64_t bytes);
  void LeaveStrangersPlace() { --strangers_; }

 private:
  struct Callbacks;

  void Read();
  bool IsOverrun() const;
  void Flush();
  void Write();
  void Linger();
  void SayGoodbye();
  std::shared_ptr<GrpcStream> Find(int32_t id) const;

  const std::unique_ptr<net::ByteChannel> channel_;
  net::PortCommons& commons_;
  const RpcRoutes& routes_;
  nghttp2_session* session_ = nullptr;
  std::unordered_map<int32_t, std::shared_ptr<GrpcStream>> streams_;
  int calls_ = 0;
  int strangers_ = 0;
  bool turned_away_ = false;  // a stranger, since all was last sent
  std::string place_holder_;
  bool closed_ = false;

  std::array<char, size_t{32} << 10> read_buffer_;
  std::string output_;
  size_t bytes_written_ = 0;
  bool opened_ = false;
  bool flush_posted_ = false;

  const Time started_ = std::chrono::steady_clock::now();
  Time idle_since_ = started_;
  Time last_read_ = started_;
  Time last_written_ = started_;
  std::optional<Time> pinged_;
  std::optional<Time> warned_;  // that a GOAWAY is coming
  std::optional<Time> lingering_since_;
  bool said_goodbye_ = false;
  bool greeted_ = false;  // the client has sent its settings
};

}  // namespace ropewalk::server::rpc
