#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/status.h"
#include "server/listen_address.h"
#include "server/rpc/services.h"

namespace grpc {
class Channel;
class Server;
}  // namespace grpc

namespace ropewalk {

// Our services, with health and reflection.
class RpcServer {
 public:
  // With no address it can be reached only through InProcessChannel. It starts out not ready.
  static StatusOr<std::unique_ptr<RpcServer>> Start(const std::optional<ListenAddress>& address,
                                                    const ServiceContext& context);
  // Gives the last replies a moment to leave, then cancels the calls that are still open.
  ~RpcServer();

  int port() const { return port_; }
  void SetReady(bool ready);
  void SetLive(bool live);
  std::shared_ptr<grpc::Channel> InProcessChannel();

 private:
  RpcServer();

  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace ropewalk
