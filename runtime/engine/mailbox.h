// Where the engine's thread meets its callers' threads.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/status.h"
#include "runtime/engine/engine.h"

namespace ropewalk::engine {

// The two places where the engine's thread meets its callers' threads.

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

// Bounds the open requests, and keeps any one tenant from taking every place in the queue.
class QueueShares {
 public:
  QueueShares(int max_sequences, int max_queue, int64_t max_tokens = INT64_MAX)
      : max_sequences_(max_sequences), max_queue_(max_queue), max_tokens_(max_tokens) {}

  // A tenant may have as many requests, and tokens, waiting as there is room left for. The nameless
  // one, of a server without API keys, may have them all.
  Status Enter(const std::string& tenant, int64_t tokens = 0);
  void Leave(const std::string& tenant, int64_t tokens = 0);

 private:
  struct Held {
    int requests = 0;
    int64_t tokens = 0;
  };

  int max_sequences_;
  int max_queue_;
  int64_t max_tokens_;
  Held total_;
  std::map<std::string, Held> open_;
};

}  // namespace ropewalk::engine
