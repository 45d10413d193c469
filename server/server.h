#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "server/access/gate.h"
#include "server/api/dispatcher.h"
#include "server/grpc/rpc_server.h"
#include "server/metrics/metrics.h"
#include "server/net/port.h"
#include "server/registry/model_options.h"
#include "server/registry/model_registry.h"
#include "server/tensor/tensor_settings.h"

namespace ropewalk::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int grpc_port = 50051;
  int http_port = 8000;
  std::optional<int> status_port;
  std::chrono::seconds max_connection_age{0};
  access::GateOptions gate;
  std::vector<std::string> allowed_origins;

  // What the top-level settings say. Other models, listed or loaded by RPC, start from these.
  registry::ModelOptions model;
  std::vector<registry::ModelOptions> models;  // all that are configured; the first is the default
  int64_t memory_budget = 0;
  registry::ModelSources sources;
  tensors::TensorSettings tensor;

  std::chrono::seconds shutdown_delay{0};
  std::chrono::seconds drain_timeout{120};
};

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
  Status StartRpc(const std::optional<net::ListenAddress>& address);

  // Each uses those above it.
  const ServerOptions options_;
  metrics::Metrics metrics_;
  access::Gate gate_;
  registry::ModelRegistry models_;
  api::Dispatcher dispatcher_{models_, metrics_};
  std::unique_ptr<tensors::TensorHost> tensors_;
  api::ServiceContext context_{models_, dispatcher_, metrics_, gate_};
  std::unique_ptr<net::Port> status_;
  std::unique_ptr<net::Port> http_;
  std::unique_ptr<rpc::RpcServer> rpc_;
  std::atomic<bool> started_ = false;
};

}  // namespace ropewalk::server
