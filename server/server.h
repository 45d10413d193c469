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

namespace ropewalk {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int grpc_port = 50051;
  int http_port = 8000;
  std::optional<int> status_port;
  std::chrono::seconds max_connection_age{0};
  GateOptions gate;
  std::vector<std::string> allowed_origins;

  // What the top-level settings say. Other models, listed or loaded by RPC, start from these.
  ModelOptions model;
  std::vector<ModelOptions> models;  // all that are configured; the first is the default
  int64_t memory_budget = 0;
  ModelSources sources;
  TensorSettings tensor;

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
