#include "client/cpp/cli/connection.h"

namespace ropewalk {
namespace {

Status CheckSeconds(std::string_view flag, std::optional<double> seconds) {
  if (!seconds || *seconds > 0) return OkStatus();
  return InvalidArgument("{} is {}; it must be above 0", flag, *seconds);
}

}  // namespace

void ConnectionFlags::AddTo(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--server", &server,
        fmt::format("HOST:PORT of a running server (default {})", kDefaultServerAddress)},
       {"--model", &model, "Load this GGUF file, folder or hub id here, with no server"},
       {"--quantize", &quantize, "With --model: convert the weights to this type"},
       {"--threads", &threads, "With --model: compute threads"},
       {"--max-context", &max_context, "With --model: tokens of prompt and output together"},
       {"--model-name", &model_name, "The model that requests name (default: the server's own)"},
       {"--wait", &wait_seconds, "Wait up to this many seconds for the server to be ready"},
       {"--timeout", &timeout_seconds, "Give up on a request after this many seconds"}});
}

Status ConnectionFlags::Check() const {
  RW_RETURN_IF_ERROR(CheckSeconds("--wait", wait_seconds));
  RW_RETURN_IF_ERROR(CheckSeconds("--timeout", timeout_seconds));
  if (model == "") return InvalidArgument("--model is empty");
  if (server && model) {
    return InvalidArgument(
        "give --server or --model, not both; --model-name names a running server's model");
  }
  if (!model && (quantize || threads || max_context)) {
    return InvalidArgument("--quantize, --threads and --max-context go with --model");
  }
  return OkStatus();
}

StatusOr<Connection> ConnectionFlags::Connect(const LocalServerFactory& start_local_server) const {
  RW_RETURN_IF_ERROR(Check());
  CallOptions call;
  if (timeout_seconds) call.timeout = Seconds(*timeout_seconds);
  if (model) {
    RW_ASSIGN_OR_RETURN(LocalServer started,
                        start_local_server({*model, quantize, threads, max_context}));
    return Connection{std::move(started.owner), Client(std::move(started.channel), *model), call};
  }

  const Client client(server.value_or(std::string(kDefaultServerAddress)));
  if (wait_seconds) RW_RETURN_IF_ERROR(client.WaitUntilReady({.timeout = Seconds(*wait_seconds)}));
  // Asking first means that `chat` fails before the user has typed anything.
  const StatusOr<v1::GetServerInfoResponse> info = client.GetServerInfo(call);
  if (absl::IsUnavailable(info.status())) {
    return Unavailable("{}\nStart one with `ropewalk serve MODEL`, or use --server or --model.",
                       Message(info.status()));
  }
  RW_RETURN_IF_ERROR(WithContext(info.status(), client.address()));
  if (!info->ready()) {
    return Unavailable("the server at {} is not ready; --wait SECONDS waits for it to load",
                       client.address());
  }
  return Connection{nullptr, client, call};
}

}  // namespace ropewalk
