#include "server/cli/stop_signal.h"

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <cstdlib>

namespace ropewalk {
namespace {

// timeout(1) and some wrappers deliver one signal twice: to the process and to its group.
constexpr std::chrono::seconds kEchoTime{1};

}  // namespace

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

}  // namespace ropewalk
