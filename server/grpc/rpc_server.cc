#include "server/grpc/rpc_server.h"

#include <absl/synchronization/mutex.h>
#include <google/protobuf/stubs/common.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel_posix.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/log.h"
#include "server/access/gate.h"
#include "server/grpc/services.h"

namespace ropewalk::server::rpc {
namespace {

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

RpcServer::RpcServer(const api::ServiceContext& context)
    : routes_{context}, health_(std::make_unique<HealthService>()) {
  const auto gone = std::make_shared<std::promise<void>>();
  calls_gone_ = gone->get_future();
  lease_ = std::shared_ptr<void>(this, [gone](void* /*server*/) { gone->set_value(); });
  routes_.lease = lease_;
}

RpcServer::~RpcServer() {
  health_->EndWatches();
  port_.reset();
  lease_.reset();
  calls_gone_.wait();
}

void RpcServer::Add(Service service) {
  for (Method& method : service.methods) {
    if (method.access != Access::kAnyone) routes_.server.metrics.DeclareRpc(method.name);
    const std::string path = fmt::format("/{}/{}", service.name, method.name);
    routes_.methods.emplace(path, std::move(method));
  }
  service_names_.push_back(std::move(service.name));
}

Status RpcServer::Start(const std::optional<net::ListenAddress>& address,
                        std::chrono::seconds max_connection_age) {
  AdoptLibraryLogs();
  Add(health_->Methods());
  for (Service& version : ReflectionServices(service_names_)) Add(std::move(version));
  SetReady(false);
  SetLive(true);

  routes_.max_connection_age = max_connection_age;
  access::Gate& gate = routes_.server.gate;
  auto port = net::Port::Open(
      {address, [&gate] { return gate.tls(); }, gate.memory(), /*http2=*/true},
      [this](std::unique_ptr<net::ByteChannel> channel, net::PortCommons& commons) {
        return std::make_shared<GrpcConnection>(std::move(channel), commons, routes_);
      });
  if (!port.ok()) {
    return Unavailable("cannot listen for gRPC on {}; change --host or --grpc-port",
                       Message(port.status()));
  }
  port_ = *std::move(port);
  return OkStatus();
}

void RpcServer::SetReady(bool ready) {
  health_->Set("", ready);
  for (const std::string& service : service_names_) health_->Set(service, ready);
}

void RpcServer::SetLive(bool live) { health_->Set("liveness", live); }

StatusOr<std::shared_ptr<grpc::Channel>> RpcServer::InProcessChannel() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
    return Unavailable("cannot make a pair of sockets: {}", std::generic_category().message(errno));
  }
  port_->Adopt(ends[0]);
  // Debian's Abseil tracks the order of gRPC's locks, which takes one global lock for each of them.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomInsecureChannelFromFd("local", ends[1], arguments);
}

}  // namespace ropewalk::server::rpc
