#pragma once

#include <cstddef>
#include <string>

#include "base/status.h"
#include "server/core/fair_pool.h"

namespace ropewalk {

// A FairPool that refuses work once a holder has its share waiting. Thread-safe.
class BoundedPool {
 public:
  static constexpr int64_t kMaxRequestBytesHeld = int64_t{256} << 20;

  BoundedPool(const char* name, int threads, int max_waiting)
      : tasks_(threads + max_waiting), pool_(name, threads) {}

  // `work` runs while it holds its place, and `finish` after: a client that calls again the moment
  // that it is answered finds the place free. The holder pays for the tensors that `work` makes.
  Status Submit(const std::string& holder, size_t request_bytes, std::function<Status()> work,
                std::function<void(const Status&)> finish);
  int waiting() const { return pool_.waiting(); }

 private:
  Shares tasks_;
  Shares bytes_{kMaxRequestBytesHeld};
  FairPool pool_;
};

}  // namespace ropewalk
