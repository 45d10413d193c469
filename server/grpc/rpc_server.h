#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "server/grpc/grpc_connection.h"
#include "server/net/listen_address.h"

namespace grpc {
class Channel;
}

namespace ropewalk::server::rpc {

class HealthService;

// Our services, with health and reflection.
class RpcServer {
 public:
  explicit RpcServer(const api::ServiceContext& context);
  // Gives the last replies a moment to leave, then cancels the calls that are still open and waits
  // for their work to stop.
  ~RpcServer();

  void Add(Service service);
  // With no address it can be reached only through InProcessChannel. It starts out not ready.
  Status Start(const std::optional<net::ListenAddress>& address,
               std::chrono::seconds max_connection_age);

  int port() const { return port_->number(); }
  void SetReady(bool ready);
  void SetLive(bool live);
  StatusOr<std::shared_ptr<grpc::Channel>> InProcessChannel();

 private:
  RpcRoutes routes_;
  std::vector<std::string> service_names_;
  const std::unique_ptr<HealthService> health_;
  std::shared_ptr<void> lease_;
  std::future<void> calls_gone_;
  std::unique_ptr<net::Port> port_;
};

}  // namespace ropewalk::server::rpc
