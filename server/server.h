#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "base/status.h"
#include "server/core/dispatcher.h"
#include "server/core/metrics.h"
#include "server/core/model_loader.h"
#include "server/core/model_registry.h"
#include "server/http/http_server.h"
#include "server/rpc/rpc_server.h"

namespace ropewalk {

// Puts the parts together. Call one of the Listen methods, then Load. Not thread-safe.
class Server {
 public:
  // Probes are answered from here on, and say "not ready" until Load returns.
  Status Listen(const std::string& host, int grpc_port, int http_port);
  // Opens no port.
  StatusOr<std::shared_ptr<grpc::Channel>> ListenInProcess();

  Status Load(const ModelOptions& options);

  // Fails both probes; gRPC's follow in Drain. Unlike the rest, any thread may call it.
  void Fail(const Status& error);
  Status Health() const { return models_.Health(); }

  // Turns readiness off, refuses new requests, and gives the open ones `timeout` to finish.
  void Drain(std::chrono::milliseconds timeout);

 private:
  // Each uses those above it.
  Metrics metrics_;
  ModelRegistry models_;
  Dispatcher dispatcher_{models_, metrics_};
  std::unique_ptr<HttpServer> http_;
  std::unique_ptr<RpcServer> rpc_;
};

}  // namespace ropewalk
