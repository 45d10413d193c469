#include "server/cli/stop_signal.h"

#include <pthread.h>

#include <csignal>
#include <cstdlib>

namespace ropewalk {

StopSignal::StopSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  thread_ = std::jthread([this, signals] {
    int number = 0;
    while (sigwait(&signals, &number) == 0 && !closing_) {
      if (received_.exchange(true)) std::_Exit(128 + number);
      received_.notify_all();
    }
  });
}

StopSignal::~StopSignal() {
  closing_ = true;
  pthread_kill(thread_.native_handle(), SIGINT);
}

}  // namespace ropewalk
