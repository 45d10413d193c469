#include "server/server.h"

#include <utility>

#include "base/log.h"
#include "server/http/status_routes.h"

namespace ropewalk {

Status Server::Listen(const std::string& host, int grpc_port, int http_port) {
  RW_ASSIGN_OR_RETURN(http_, HttpServer::Start({host, http_port}, StatusRoutes(models_, metrics_)));
  RW_ASSIGN_OR_RETURN(
      rpc_, RpcServer::Start(ListenAddress{host, grpc_port}, {models_, dispatcher_, metrics_}));
  LogInfo("listening for gRPC on {}", ListenAddress{host, rpc_->port()}.ToString());
  LogInfo("listening for HTTP on {}", ListenAddress{host, http_->port()}.ToString());
  return OkStatus();
}

StatusOr<std::shared_ptr<grpc::Channel>> Server::ListenInProcess() {
  RW_ASSIGN_OR_RETURN(rpc_, RpcServer::Start(std::nullopt, {models_, dispatcher_, metrics_}));
  return rpc_->InProcessChannel();
}

Status Server::Load(const ModelOptions& options) {
  RW_ASSIGN_OR_RETURN(ModelHandle model, LoadServedModel(options, &metrics_));
  models_.Add(std::move(model));
  rpc_->SetReady(true);
  LogInfo("ready");
  return OkStatus();
}

void Server::Fail(const Status& error) {
  LogError("{}", Message(error));
  models_.Fail(error);
}

void Server::Drain(std::chrono::milliseconds timeout) {
  models_.Close();
  rpc_->SetReady(false);
  rpc_->SetLive(Health().ok());
  LogInfo("shutting down; open requests have {} s to finish", timeout.count() / 1000.0);
  if (const size_t cut = dispatcher_.Drain(timeout); cut > 0) {
    LogWarning("requests cut short: {}", cut);
  }
}

}  // namespace ropewalk
