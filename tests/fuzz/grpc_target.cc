// An input is a byte of switches, then the frames that a client sends to the gRPC port.
#include <google/protobuf/stubs/logging.h>

#include <thread>

#include "ropewalk/v1/generation.pb.h"
#include "ropewalk/v1/tensor.pb.h"
#include "server/access/gate.h"
#include "server/grpc/grpc_connection.h"
#include "server/grpc/grpc_wire.h"
#include "server/grpc/services.h"
#include "tests/fuzz/scripted_port.h"
#include "tests/fuzz/target.h"

namespace ropewalk::fuzz {
namespace {

using namespace std::string_literals;

enum FrameType : char { kData, kHeaders, kReset = 3, kSettings, kPing = 6, kWindow = 8 };
constexpr char kEndStream = 1;
constexpr char kEndHeaders = 4;

std::string Frame(FrameType type, char flags, char stream, const std::string& payload) {
  return std::string{0, 0, static_cast<char>(payload.size()), type, flags, 0, 0, 0, stream} +
         payload;
}

std::string Headers(char stream, const std::string& path, const std::string& name = "x-api-key",
                    const std::string& value = "k") {
  const auto field = [](const std::string& key, const std::string& text) {
    return "\0"s + static_cast<char>(key.size()) + key + static_cast<char>(text.size()) + text;
  };
  return Frame(kHeaders, kEndHeaders, stream,
               "\x83\x86" + field(":path", path) + field(":authority", "a") +
                   field("content-type", "application/grpc") + field(name, value));
}

std::string Sent(const std::string& message, char compressed = 0) {
  return std::string{compressed, 0, 0, 0, static_cast<char>(message.size())} + message;
}

template <typename Proto>
void CheckFootprint(const std::string& wire) {
  Proto message;
  const bool valid = message.ParseFromString(wire);
  const std::optional<int64_t> footprint = server::rpc::ParsedFootprint(*Proto::descriptor(), wire);
  if (!footprint) return Require(!valid, "a valid message has a footprint");
  Require(static_cast<int64_t>(message.SpaceUsedLong()) <= 2 * *footprint,
          "a message takes no more memory than is held for it");
}

struct GrpcRig {
  GrpcRig() {
    Require(gate.Configure({{.api_key = "k"}, /*max_streams=*/4, 16 << 20}, metrics).ok(),
            "the gate is set up");
    const auto one = [this](const server::rpc::Call& call, const server::rpc::Payload& payload) {
      ++messages;
      CheckFootprint<v1::ApplyRequest>(*payload.bytes);
      CheckFootprint<v1::GenerateRequest>(*payload.bytes);
      call.Reply(payload.Parse<v1::GenerateRequest>());
    };
    server::rpc::Service probes = health.Methods();
    health.Set("", true);
    routes.methods = {{"/one", server::rpc::OneMessage("one", server::rpc::Access::kUser, one)},
                      {"/many",
                       {"many", server::rpc::Access::kKey,
                        [this](const server::rpc::Call& call) { Echo(call); }}},
                      {"/check", probes.methods[0]},
                      {"/watch", probes.methods[1]},
                      {"/reflect", server::rpc::ReflectionServices({})[0].methods[0]}};
  }

  void Echo(const server::rpc::Call& call) {
    call.Read([this, call](const std::optional<server::rpc::Payload>& payload) {
      if (!payload) return call.Finish(call.abandoned());
      ++messages;
      v1::GetResponse reply;
      reply.mutable_data()->resize(payload->size() * 1000);
      call.Write(reply, [this, call] { Echo(call); });
    });
  }

  bool Run(std::string_view input) {
    if (input.empty()) return false;
    const google::protobuf::LogSilencer quiet;
    const auto switches = static_cast<uint8_t>(input[0]);
    messages = 0;
    auto lease = std::make_shared<int>();
    routes.lease = lease;
    ScriptedPort port;
    port.client_reads = (switches & 1) == 0;
    const auto connection =
        std::make_shared<server::rpc::GrpcConnection>(port.NewChannel(), port.commons, routes);
    connection->Start();
    port.Send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + Frame(kSettings, 0, 0, ""), 64);
    port.Send(input.substr(1), (switches & 2) != 0 ? 3 : input.size());
    for (const int seconds : {2, 70, 140}) {
      if ((switches & 4) == 0) break;
      connection->Tick(Clock::now() + std::chrono::seconds(seconds), (switches & 8) != 0);
      port.Settle();
    }
    connection->Close();
    // A call that never ends shows as a hang. A worker may be inflating a message.
    lease.reset();
    for (port.Settle(); !routes.lease.expired() || gate.memory()->held() > 0; port.Settle()) {
      std::this_thread::yield();
    }
    Require(port.commons.busy_places.held() == 0, "a closed connection holds no place");
    Require(gate.Drain({}) == 0, "a closed connection has no open call");
    return messages > 0;
  }

  server::metrics::Metrics metrics;
  server::access::Gate gate;
  server::registry::ModelRegistry models;
  server::api::Dispatcher dispatcher{models, metrics};
  server::rpc::HealthService health;
  server::rpc::RpcRoutes routes{{models, dispatcher, metrics, gate}};
  int messages = 0;
};

std::vector<std::string> GrpcSeeds() {
  const std::string request = "\x0a\x01m\x22\x06\x0a\x04\x0a\x02hi\x3a\x01x\x42\x02\x01\x02";
  const std::string empty_deflated = "\x78\x9c\x03\x00\x00\x00\x00\x01"s;
  const std::string call = Headers(1, "/one") + Frame(kData, kEndStream, 1, Sent(request));
  return {
      "\0"s + call + Frame(kPing, 0, 0, "12345678"),
      "\6"s + Headers(1, "/many") + Frame(kData, 0, 1, Sent(request) + Sent(std::string(80, 'x'))) +
          Frame(kWindow, 0, 1, "\0\1\0\0"s) + Frame(kData, kEndStream, 1, Sent("")),
      "\5"s + call + Headers(3, "/many") + Frame(kData, 0, 3, Sent(request).substr(0, 9)) +
          Frame(kReset, 0, 3, "\0\0\0\x08"s),
      "\14"s + call + Headers(3, "/one") + Frame(kData, kEndStream, 3, Sent(empty_deflated, 1)) +
          Headers(5, "/one", "x-api-key", "wrong"),
      "\4"s + call + Headers(3, "/watch", "grpc-timeout", "1S") + Frame(kData, 1, 3, Sent("")) +
          Headers(5, "/check") + Frame(kData, 1, 5, Sent(empty_deflated, 1)) +
          Headers(7, "/reflect") +
          Frame(kData, 0, 7, Sent("\x3a\0"s) + Sent("\x22\x14ropewalk.v1.Sampling")),
  };
}

}  // namespace

Target GrpcTarget() {
  return {.run = [rig = std::make_shared<GrpcRig>()](
                     std::string_view input) { return rig->Run(input); },
          .seeds = GrpcSeeds(),
          .words = {Headers(9, "/many"), Frame(kData, kEndStream, 1, ""),
                    Frame(kReset, 0, 1, "\0\0\0\0"s), Frame(kSettings, 0, 0, "\0\4\0\0\0\7"s),
                    "\xff\xff\xff\x7f", "\x0a\0\x0a\0\x0a\0"s, "\x0b\x0b\x0c\x0c", "99999999H"}};
}

}  // namespace ropewalk::fuzz
