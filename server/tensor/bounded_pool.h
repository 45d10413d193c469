#pragma once

#include <cstddef>
#include <mutex>

#include "base/status.h"
#include "server/core/worker_pool.h"

namespace ropewalk {

// A WorkerPool that refuses work once too much is waiting. Thread-safe.
class BoundedPool {
 public:
  static constexpr size_t kMaxRequestBytesHeld = size_t{256} << 20;

  BoundedPool(const char* name, int threads, int max_waiting)
      : threads_(threads), max_waiting_(max_waiting), pool_(name, threads) {}

  // `work` runs while it holds its place, and `finish` after: a client that calls again the moment
  // that it is answered finds the place free.
  Status Submit(size_t request_bytes, std::function<Status()> work,
                std::function<void(const Status&)> finish);
  int waiting() const;

 private:
  const int threads_;
  const int max_waiting_;
  mutable std::mutex mutex_;
  int tasks_ = 0;
  size_t bytes_ = 0;
  WorkerPool pool_;
};

}  // namespace ropewalk
