#include "server/tensor/bounded_pool.h"

#include <utility>

#include "base/retry_hint.h"
#include "runtime/tensor/device.h"
#include "server/core/limits.h"

namespace ropewalk {

Status BoundedPool::Submit(const std::string& holder, std::function<Status()> work,
                           std::function<void(const Status&)> finish) {
  if (!tasks_.Take(holder, 1)) {
    return WithRetryHint(
        ResourceExhausted(
            "{} tensor calls are running or waiting{}; retry later or raise --tensor-queue",
            tasks_.HeldBy(holder), ShareNote(holder)),
        kOverloadRetryHint);
  }
  pool_.Post(holder, [this, holder, work = std::move(work), finish = std::move(finish)]() mutable {
    const tensor::Payer payer(holder);
    // What the work held is given back before its caller hears.
    const Status status = std::exchange(work, nullptr)();
    tasks_.GiveBack(holder, 1);
    finish(status);
  });
  return OkStatus();
}

}  // namespace ropewalk
