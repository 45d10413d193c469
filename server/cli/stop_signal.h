#pragma once

#include <atomic>
#include <thread>

namespace ropewalk {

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

}  // namespace ropewalk
