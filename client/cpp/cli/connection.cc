#include "client/cpp/cli/connection.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

namespace ropewalk::cli {
namespace {

constexpr Seconds kReadyPatience(0.5);

Status CheckSeconds(std::string_view flag, std::optional<double> seconds) {
  if (!seconds || *seconds > 0) return OkStatus();
  return InvalidArgument("{} is {}; it must be above 0", flag, *seconds);
}

StatusOr<std::string> ReadPem(std::string_view flag, const std::optional<std::string>& path) {
  constexpr size_t kMaxBytes = 4 << 20;
  if (!path) return "";
  std::ifstream file(*path, std::ios::binary);
  if (!file) return InvalidArgument("{}: cannot read {}: {}", flag, *path, std::strerror(errno));
  std::string text(kMaxBytes, '\0');
  text.resize(file.read(text.data(), kMaxBytes).gcount());
  if (text.find("-----BEGIN ") != std::string::npos) return text;
  return InvalidArgument("{}: {} is not in PEM form", flag, *path);
}

}  // namespace

void ConnectionFlags::AddTo(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--server", &server,
        fmt::format("HOST:PORT of a running server, or several with commas (default {})",
                    kDefaultServerAddress)},
       {"--model", &model, "Load this GGUF file, folder or hub id here, with no server"},
       {"--quantize", &quantize, "With --model: convert the weights to this type"},
       {"--threads", &threads, "With --model: compute threads"},
       {"--max-context", &max_context, "With --model: tokens of prompt and output together"},
       {"--kv-type", &kv_type, "With --model: f16, f32 or q8_0"},
       {"--device", &device, "With --model: auto, cpu, cuda or cuda:N"},
       {"--model-name", &model_name, "The model that requests name (default: the server's own)"},
       {"--wait", &wait_seconds, "Wait up to this many seconds for the server to be ready"},
       {"--timeout", &timeout_seconds, "Give up on a request after this many seconds"},
       {"--max-retries", &max_retries,
        "Further rounds of the servers when none answers (default 5)"},
       {"--api-key", &api_key, "The server's API key (default: ROPEWALK_API_KEY)"},
       {"--tls", &tls, "Use TLS; the next three imply it"},
       {"--tls-ca", &tls_ca, "Trust the authorities in this PEM file, not the system's"},
       {"--tls-cert", &tls_cert, "Show this PEM certificate to the server"},
       {"--tls-key", &tls_key, "The certificate's PEM private key"}});
}

Status ConnectionFlags::Check() const {
  RW_RETURN_IF_ERROR(CheckSeconds("--wait", wait_seconds));
  RW_RETURN_IF_ERROR(CheckSeconds("--timeout", timeout_seconds));
  if (max_retries.value_or(0) < 0) return InvalidArgument("--max-retries must be 0 or more");
  if (tls_cert.has_value() != tls_key.has_value()) {
    return InvalidArgument("--tls-cert and --tls-key go together");
  }
  if (model == "") return InvalidArgument("--model is empty");
  if (server && model) {
    return InvalidArgument(
        "give --server or --model, not both; --model-name names a running server's model");
  }
  if (!model && (quantize || threads || max_context)) {
    return InvalidArgument("--quantize, --threads and --max-context go with --model");
  }
  if (!model && (kv_type || device))
    return InvalidArgument("--kv-type and --device go with --model");
  return OkStatus();
}

StatusOr<ClientOptions> ConnectionFlags::ToClientOptions() const {
  ClientOptions options;
  const char* from_environment = std::getenv("ROPEWALK_API_KEY");
  options.api_key = api_key.value_or(from_environment != nullptr ? from_environment : "");
  options.max_retries = max_retries.value_or(options.max_retries);
  if (tls || tls_ca || tls_cert) {
    TlsOptions& files = options.tls.emplace();
    RW_ASSIGN_OR_RETURN(files.ca, ReadPem("--tls-ca", tls_ca));
    RW_ASSIGN_OR_RETURN(files.certificate, ReadPem("--tls-cert", tls_cert));
    RW_ASSIGN_OR_RETURN(files.key, ReadPem("--tls-key", tls_key));
  }
  return options;
}

StatusOr<Connection> ConnectionFlags::Connect(const LocalServerFactory& start_local_server) const {
  RW_RETURN_IF_ERROR(Check());
  CallOptions call;
  if (timeout_seconds) call.timeout = Seconds(*timeout_seconds);
  if (model) {
    RW_ASSIGN_OR_RETURN(LocalServer started, start_local_server({*model, quantize, threads,
                                                                 max_context, kv_type, device}));
    return Connection{std::move(started.owner), Client(std::move(started.channel), *model), call};
  }

  RW_ASSIGN_OR_RETURN(const ClientOptions options, ToClientOptions());
  const Client client(server.value_or(std::string(kDefaultServerAddress)), options);
  if (wait_seconds) RW_RETURN_IF_ERROR(client.WaitUntilReady({.timeout = Seconds(*wait_seconds)}));
  // Asking first means that `chat` fails before the user has typed anything.
  const StatusOr<v1::GetServerInfoResponse> info = client.GetServerInfo(call);
  if (absl::IsUnavailable(info.status())) {
    return Unavailable("{}\nStart one with `ropewalk serve MODEL`, or use --server or --model.",
                       Message(info.status()));
  }
  RW_RETURN_IF_ERROR(WithContext(info.status(), client.address()));
  // Of several replicas, or behind a proxy, the one that answered may only be shutting down.
  if (!info->ready() && !client.WaitUntilReady({.timeout = kReadyPatience}).ok()) {
    return Unavailable("the server at {} is not ready; --wait SECONDS waits for it to load",
                       client.address());
  }
  return Connection{nullptr, client, call};
}

}  // namespace ropewalk::cli
