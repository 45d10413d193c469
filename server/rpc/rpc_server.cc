#include "server/rpc/rpc_server.h"

#include <absl/synchronization/mutex.h>
#include <google/protobuf/message_lite.h>
#include <google/protobuf/stubs/common.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <utility>

#include "base/log.h"
#include "server/core/limits.h"
#include "server/rpc/tls_credentials.h"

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

// The libraries would write lines of their own form among ours. Their newer versions log through
// Abseil, and have no such hooks.
void AdoptLibraryLogs() {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  gpr_set_log_function([](gpr_log_func_args* line) { LogWarning("gRPC: {}", line->message); });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel level, const char* /*file*/,
                                     int /*line*/, const std::string& message) {
    const bool fatal = level == google::protobuf::LOGLEVEL_FATAL;
    LogLine(fatal ? LogLevel::kError : LogLevel::kDebug, "Protobuf: " + message);
  });
#endif
}

}  // namespace

RpcServer::RpcServer() = default;

void RpcServer::Add(std::string name, std::unique_ptr<grpc::Service> service) {
  health_names_.push_back(std::move(name));
  services_.push_back(std::move(service));
}

Status RpcServer::Start(const std::optional<ListenAddress>& address, const Gate& gate,
                        std::chrono::seconds max_connection_age) {
  AdoptLibraryLogs();
  // Debian's Abseil tracks the order of gRPC's locks, which takes one global lock for each of them.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  for (const auto& [name, value] : kChannelArguments) builder.AddChannelArgument(name, value);
  if (const std::chrono::milliseconds age = max_connection_age; age.count() > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, static_cast<int>(age.count()));
  }
  for (const auto& service : services_) builder.RegisterService(service.get());
  if (address) {
    credentials_ = gate.tls() ? ReloadingTlsCredentials(gate) : grpc::InsecureServerCredentials();
    builder.AddListeningPort(address->ToString(), credentials_, &port_);
  }
  server_ = builder.BuildAndStart();
  if (server_ == nullptr) {
    if (!address) return Internal("gRPC did not start");
    return Unavailable("cannot listen for gRPC on {}; if it is in use, change --grpc-port",
                       address->ToString());
  }
  SetReady(false);
  SetLive(true);
  return OkStatus();
}

RpcServer::~RpcServer() {
  if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + kFlushTime);
}

void RpcServer::SetReady(bool ready) {
  for (const std::string& service : health_names_) {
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
