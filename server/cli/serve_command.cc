#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <thread>

#include "server/cli/commands.h"
#include "server/cli/settings.h"
#include "server/server.h"

namespace ropewalk::server::cli {
namespace {

// timeout(1) and some wrappers deliver one signal twice: to the process and to its group.
constexpr std::chrono::seconds kEchoTime{1};

// Takes over SIGTERM, SIGINT and SIGHUP, which works for PID 1 too. The first asks the program to
// stop, and a later one that is not SIGHUP ends it at once. Create it before any other thread, so
// that all inherit its signal mask.
class StopSignal {
 public:
  StopSignal();
  ~StopSignal();

  bool received() const { return received_; }
  // Acts as the first signal would. Any thread may call it.
  void Raise() {
    received_ = true;
    received_.notify_all();
  }
  void Wait() const { received_.wait(false); }

 private:
  std::atomic<bool> received_ = false;
  std::atomic<bool> closing_ = false;
  std::jthread thread_;
};

StopSignal::StopSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  // A blocked signal is kept even if it is ignored, which would undo nohup.
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  thread_ = std::jthread([this, signals] {
    int number = 0;
    if (sigwait(&signals, &number) != 0 || closing_) return;
    const auto first = std::chrono::steady_clock::now();
    Raise();
    while (sigwait(&signals, &number) == 0 && !closing_) {
      if (number == SIGHUP) continue;
      if (std::chrono::steady_clock::now() - first > kEchoTime) std::_Exit(128 + number);
    }
  });
}

StopSignal::~StopSignal() {
  closing_ = true;
  pthread_kill(thread_.native_handle(), SIGINT);
}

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

StatusOr<ropewalk::cli::LocalServer> StartLocalServer(
    const ropewalk::cli::LocalServerOptions& options) {
  Flags flags = {{"model", options.model},
                 {"quantize", options.quantize},
                 {"kv-type", options.kv_type},
                 {"device", options.device}};
  if (options.threads) flags["threads"] = std::to_string(*options.threads);
  if (options.max_context) flags["max-context"] = std::to_string(*options.max_context);
  RW_ASSIGN_OR_RETURN(const Settings settings, ResolveSettings(flags));
  SetLogLevel(LogLevel::kWarning);

  auto server = std::make_shared<Server>(settings);
  RW_ASSIGN_OR_RETURN(std::shared_ptr<grpc::Channel> channel, server->ListenInProcess());
  RW_RETURN_IF_ERROR(server->Load());
  return ropewalk::cli::LocalServer{std::move(server), std::move(channel)};
}

}  // namespace ropewalk::server::cli
