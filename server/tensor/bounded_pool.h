#pragma once

#include <functional>
#include <string>

#include "base/fair_pool.h"
#include "base/status.h"

namespace ropewalk {

// A FairPool that refuses work once a holder has its share waiting. Thread-safe.
class BoundedPool {
 public:
  BoundedPool(const char* name, int threads, int max_waiting)
      : tasks_(threads + max_waiting), pool_(name, threads) {}

  // `work` runs while it holds its place, and `finish` after: a client that calls again the moment
  // that it is answered finds the place free. The holder pays for the tensors that `work` makes.
  Status Submit(const std::string& holder, std::function<Status()> work,
                std::function<void(const Status&)> finish);
  int waiting() const { return pool_.waiting(); }

 private:
  Shares tasks_;
  FairPool pool_;
};

}  // namespace ropewalk
