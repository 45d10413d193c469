#include "server/tensor/bounded_pool.h"

#include <algorithm>
#include <utility>

#include "base/retry_hint.h"
#include "server/core/limits.h"

namespace ropewalk {

Status BoundedPool::Submit(size_t request_bytes, std::function<Status()> work,
                           std::function<void(const Status&)> finish) {
  {
    const std::lock_guard lock(mutex_);
    if (tasks_ >= threads_ + max_waiting_ || bytes_ + request_bytes > kMaxRequestBytesHeld) {
      return WithRetryHint(
          ResourceExhausted("{} tensor calls of {} bytes are running or waiting; retry later or "
                            "raise --tensor-queue",
                            tasks_, bytes_),
          kOverloadRetryHint);
    }
    ++tasks_;
    bytes_ += request_bytes;
  }
  pool_.Post([this, request_bytes, work = std::move(work), finish = std::move(finish)]() mutable {
    // What the work held is given back before its caller hears.
    const Status status = std::exchange(work, nullptr)();
    {
      const std::lock_guard lock(mutex_);
      --tasks_;
      bytes_ -= request_bytes;
    }
    finish(status);
  });
  return OkStatus();
}

int BoundedPool::waiting() const {
  const std::lock_guard lock(mutex_);
  return std::max(tasks_ - threads_, 0);
}

}  // namespace ropewalk
