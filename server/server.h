#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "base/status.h"
#include "server/access/gate.h"
#include "server/api/dispatcher.h"
#include "server/grpc/rpc_server.h"
#include "server/metrics/metrics.h"
#include "server/net/port.h"
#include "server/registry/model_registry.h"
#include "server/server_options.h"

namespace ropewalk {

// Puts the parts together. Call one of the Listen methods, then Load. Not thread-safe.
class Server {
 public:
  explicit Server(ServerOptions options);
  ~Server();

  // Probes are answered from here on, and say "not ready" until Load returns.
  Status Listen();
  // Opens no port.
  StatusOr<std::shared_ptr<grpc::Channel>> ListenInProcess();

  // Loads the models that are not on demand; `abandon` is polled meanwhile. If a device fails
  // later, both probes fail and `on_failure` runs, on another thread.
  Status Load(const std::function<bool()>& abandon = nullptr,
              const std::function<void()>& on_failure = nullptr);
  Status Health() const { return models_.Health(); }

  // Turns readiness off, serves on through the shutdown delay, then refuses new requests and gives
  // the open ones the drain timeout to finish.
  void Drain();

 private:
  Status Prepare();
  Status StartRpc(const std::optional<ListenAddress>& address);

  // Each uses those above it.
  const ServerOptions options_;
  Metrics metrics_;
  Gate gate_;
  ModelRegistry models_;
  Dispatcher dispatcher_{models_, metrics_};
  std::unique_ptr<TensorHost> tensors_;
  ServiceContext context_{models_, dispatcher_, metrics_, gate_};
  std::unique_ptr<Port> status_;
  std::unique_ptr<Port> http_;
  std::unique_ptr<RpcServer> rpc_;
  std::atomic<bool> started_ = false;
};

}  // namespace ropewalk
