#include "server/cli/serve_command.h"

#include <csignal>
#include <memory>

#include "server/cli/settings.h"
#include "server/cli/stop_signal.h"
#include "server/server.h"

namespace ropewalk {
namespace {

Status Serve(const Settings& settings, StopSignal& stop) {
  Server server(settings);
  RW_RETURN_IF_ERROR(server.Listen());
  // A lost CUDA context comes back only with a new process, so this one ends.
  const Status loaded = server.Load([&stop] { return stop.received(); }, [&stop] { stop.Raise(); });
  if (!stop.received()) RW_RETURN_IF_ERROR(loaded);
  stop.Wait();
  server.Drain();
  return server.Health();
}

}  // namespace

Command ServeCommand() {
  const auto flags = std::make_shared<Flags>();
  return {"serve", "Serve a model over gRPC. Each flag is also ROPEWALK_<FLAG> and a config key",
          ServeOptions(*flags), [flags]() -> Status {
            StopSignal stop;
            std::signal(SIGPIPE, SIG_IGN);  // a log reader that leaves must not end the server
            RW_ASSIGN_OR_RETURN(const Settings settings,
                                ResolveSettings(*flags, ProcessEnvironment()));
            return WithDiagnostics(settings, [&] { return Serve(settings, stop); });
          }};
}

StatusOr<LocalServer> StartLocalServer(const LocalServerOptions& options) {
  Flags flags = {{"model", options.model}, {"quantize", options.quantize}};
  if (options.threads) flags["threads"] = std::to_string(*options.threads);
  if (options.max_context) flags["max-context"] = std::to_string(*options.max_context);
  RW_ASSIGN_OR_RETURN(const Settings settings, ResolveSettings(flags));
  SetLogLevel(LogLevel::kWarning);

  auto server = std::make_shared<Server>(settings);
  RW_ASSIGN_OR_RETURN(std::shared_ptr<grpc::Channel> channel, server->ListenInProcess());
  RW_RETURN_IF_ERROR(server->Load());
  return LocalServer{std::move(server), std::move(channel)};
}

}  // namespace ropewalk
