#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "server/listen_address.h"
#include "server/rpc/services.h"

namespace grpc {
class Channel;
class Server;
class ServerCredentials;
}  // namespace grpc

namespace ropewalk {

// Our services, with health and reflection.
class RpcServer {
 public:
  RpcServer();
  // Gives the last replies a moment to leave, then cancels the calls that are still open.
  ~RpcServer();

  // `name` is the service's full name, which health checks may ask for.
  void Add(std::string name, std::unique_ptr<grpc::Service> service);
  // With no address it can be reached only through InProcessChannel. It starts out not ready.
  Status Start(const std::optional<ListenAddress>& address, const Gate& gate,
               std::chrono::seconds max_connection_age);

  int port() const { return port_; }
  void SetReady(bool ready);
  void SetLive(bool live);
  std::shared_ptr<grpc::Channel> InProcessChannel();

 private:
  std::vector<std::string> health_names_ = {""};
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace ropewalk
