#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <unordered_set>
#include <vector>

#include "client/cpp/client.h"

namespace ropewalk::remote {

// Renews the handles that a client holds, and frees those that it drops. Thread-safe.
class Leases {
 public:
  using Handles = std::vector<std::string>;

  struct Calls {
    std::function<void(const Handles&, const CallOptions&)> free;
    // Gives the length of a lease.
    std::function<StatusOr<Seconds>(const Handles&, const CallOptions&)> renew;
  };

  explicit Leases(Calls calls);
  // Frees what was dropped.
  ~Leases();

  void Hold(const std::string& handle);
  void Drop(const std::string& handle);
  // Handles that the caller must now free. If it fails to, their leases run out. Those that
  // are being freed come again, so that the caller's request finds their room free.
  Handles TakeDropped();
  // Returns once what was dropped is freed.
  void Flush(const CallOptions& options);

 private:
  void Run(const std::stop_token& stop);
  // Returns the time until the next renewal.
  Seconds Renew(const CallOptions& options);

  const Calls calls_;
  std::mutex freeing_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::unordered_set<std::string> held_;
  Handles dropped_;
  Handles in_flight_;  // written under both locks
  std::jthread thread_;
};

}  // namespace ropewalk::remote
