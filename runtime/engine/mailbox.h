// The two places where the engine's thread meets its callers' threads.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "runtime/engine/engine.h"

namespace ropewalk {

// Wakes the engine when it has nothing to compute. A ring is remembered until it is waited for.
class Doorbell {
 public:
  void Ring();
  void WaitUntil(Clock::time_point deadline);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool rung_ = false;
};

// Carries one request's output to its reader, and the reader's wishes back.
class Mailbox final : public RequestHandle {
 public:
  explicit Mailbox(std::shared_ptr<Doorbell> doorbell) : doorbell_(std::move(doorbell)) {}

  EngineOutput Read() override;
  void Cancel() override;

  // Returns whether the reader must be told, which is once between reads.
  bool Post(EngineOutput output);
  bool cancelled() const { return cancelled_; }
  bool full() const { return full_; }

 private:
  std::shared_ptr<Doorbell> doorbell_;
  std::mutex mutex_;
  EngineOutput unread_;
  bool reader_told_ = false;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> full_ = false;
};

}  // namespace ropewalk
