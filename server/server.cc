#include "server/server.h"

#include <thread>
#include <utility>
#include <vector>

#include "base/log.h"
#include "server/grpc/services.h"
#include "server/http_port.h"
#include "server/kserve/kserve_service.h"
#include "server/registry/model_metrics.h"
#include "server/registry/model_options.h"
#include "server/rest/status_routes.h"
#include "server/tensor/tensor_host.h"
#include "server/tensor/tensor_service.h"

namespace ropewalk::server {

Server::Server(ServerOptions options)
    : options_(std::move(options)),
      metrics_([this](auto& families) { registry::CollectModelMetrics(models_, families); }) {}

// Calls that wait for a model must end before the ports can close.
Server::~Server() { models_.StopLoading(); }

Status Server::Prepare() {
  RW_RETURN_IF_ERROR(gate_.Configure(options_.gate, metrics_));
  const engine::EngineOptions& engine = options_.model.engine;
  RW_ASSIGN_OR_RETURN(tensors_, tensors::TensorHost::Create(options_.tensor, engine.device,
                                                            engine.threads, models_, metrics_));
  context_.tensors = tensors_.get();
  return OkStatus();
}

Status Server::Listen() {
  RW_RETURN_IF_ERROR(Prepare());
  const std::string& host = options_.host;
  const bool loopback = host.starts_with("127.") || host == "::1" || host == "localhost";
  const rest::OriginPolicy origins = {options_.allowed_origins, gate_.key_count() > 0, loopback};
  if (options_.status_port) {
    auto status =
        http::ServeHttp({net::ListenAddress{host, *options_.status_port}, nullptr, gate_.memory()},
                        rest::GuardOrigins(origins, rest::StatusRoutes(models_, metrics_)));
    RW_RETURN_IF_ERROR(WithContext(status.status(), "--status-port"));
    status_ = *std::move(status);
    LogInfo("listening for probes on {}", net::ListenAddress{host, status_->number()}.ToString());
  }
  RW_ASSIGN_OR_RETURN(http_, StartHttpPort({host, options_.http_port}, context_, origins));
  RW_RETURN_IF_ERROR(StartRpc(net::ListenAddress{host, options_.grpc_port}));
  if (origins.has_keys) {
    LogInfo("calls need an API key; there are {}", gate_.key_count());
  } else if (!options_.gate.credentials.tls_client_ca.empty()) {
    LogInfo("there are no API keys, but calls need a client certificate");
  } else {
    LogLine(
        loopback ? LogLevel::kInfo : LogLevel::kWarning,
        fmt::format("there are no API keys, so whoever can reach {} may use this server", host));
  }
  LogInfo("listening for gRPC on {}", net::ListenAddress{host, rpc_->port()}.ToString());
  LogInfo("listening for HTTP on {}", net::ListenAddress{host, http_->number()}.ToString());
  return OkStatus();
}

StatusOr<std::shared_ptr<grpc::Channel>> Server::ListenInProcess() {
  RW_RETURN_IF_ERROR(Prepare());
  RW_RETURN_IF_ERROR(StartRpc(std::nullopt));
  return rpc_->InProcessChannel();
}

Status Server::StartRpc(const std::optional<net::ListenAddress>& address) {
  rpc_ = std::make_unique<rpc::RpcServer>(context_);
  rpc_->Add(rpc::GenerationService());
  rpc_->Add(rpc::ModelService(options_.sources, options_.model));
  rpc_->Add(tensors::TensorService());
  rpc_->Add(kserve::KServeService());
  return rpc_->Start(address, options_.max_connection_age);
}

Status Server::Load(const std::function<bool()>& abandon, const std::function<void()>& on_failure) {
  const auto loader = [this, abandon, on_failure](registry::ModelOptions model) {
    // Later loads go on through the drain, for the requests that wait for them.
    if (!started_ && abandon) model.engine.abandon_load = abandon;
    model.engine.on_device_failure = [this, on_failure](const Status& error) {
      LogError("{}", Message(error));
      models_.Fail(error);
      if (on_failure) on_failure();
    };
    return registry::LoadServedModel(model, &metrics_);
  };
  std::vector<registry::ModelOptions> models = options_.models;
  for (registry::ModelOptions& model : models) {
    if (model.on_demand && models.size() > 1) model.made_for = registry::PeekAtJob(model);
  }
  RW_RETURN_IF_ERROR(
      models_.Start(models, options_.memory_budget, loader, gate_.memory()->limit()));
  started_ = true;
  rpc_->SetReady(true);
  LogInfo("ready");
  return OkStatus();
}

void Server::Drain() {
  const bool was_ready = models_.Readiness().ok();
  models_.Close();
  rpc_->SetReady(false);
  rpc_->SetLive(Health().ok());
  if (was_ready && options_.shutdown_delay.count() > 0) {
    LogInfo("no longer ready; serving for {} s more", options_.shutdown_delay.count());
    std::this_thread::sleep_for(options_.shutdown_delay);
  }
  gate_.Close();
  LogInfo("shutting down; open requests have {} s to finish", options_.drain_timeout.count());
  const int cut = gate_.Drain(options_.drain_timeout);
  dispatcher_.Drain(std::chrono::milliseconds(0));
  if (cut > 0) LogWarning("requests cut short: {}", cut);
}

}  // namespace ropewalk::server
