#include "server/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <utility>

#include "server/core/limits.h"

namespace ropewalk {
namespace {

constexpr std::chrono::milliseconds kFlushTime{500};

constexpr std::pair<const char*, int> kChannelArguments[] = {
    // Otherwise a second server shares the port with no error, and takes half the calls.
    {GRPC_ARG_ALLOW_REUSEPORT, 0},
    {GRPC_ARG_MAX_CONCURRENT_STREAMS, 2048},
    // By default gRPC drops a client that pings during a long call with nothing to send.
    {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500},
    {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
    // Our own pings find the client that vanished while it held KV pages.
    {GRPC_ARG_KEEPALIVE_TIME_MS, 60'000},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
};

}  // namespace

RpcServer::RpcServer() = default;

StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const std::optional<ListenAddress>& address,
                                                      const ServiceContext& context) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  std::unique_ptr<RpcServer> rpc(new RpcServer);
  rpc->services_.push_back(MakeGenerationService(context));
  rpc->services_.push_back(MakeModelService(context));

  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  for (const auto& [name, value] : kChannelArguments) builder.AddChannelArgument(name, value);
  for (const auto& service : rpc->services_) builder.RegisterService(service.get());
  if (address) {
    builder.AddListeningPort(address->ToString(), grpc::InsecureServerCredentials(), &rpc->port_);
  }
  rpc->server_ = builder.BuildAndStart();
  if (rpc->server_ == nullptr) {
    if (!address) return Internal("gRPC did not start");
    return Unavailable("cannot listen for gRPC on {}; if it is in use, change --grpc-port",
                       address->ToString());
  }
  rpc->SetReady(false);
  rpc->SetLive(true);
  return rpc;
}

RpcServer::~RpcServer() {
  if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + kFlushTime);
}

void RpcServer::SetReady(bool ready) {
  for (const char* service : {"", "ropewalk.v1.GenerationService", "ropewalk.v1.ModelService"}) {
    server_->GetHealthCheckService()->SetServingStatus(service, ready);
  }
}

void RpcServer::SetLive(bool live) {
  server_->GetHealthCheckService()->SetServingStatus("liveness", live);
}

std::shared_ptr<grpc::Channel> RpcServer::InProcessChannel() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return server_->InProcessChannel(arguments);
}

}  // namespace ropewalk
