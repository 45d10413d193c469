#include "server/tensor/bounded_pool.h"

#include <utility>

#include "base/retry_hint.h"
#include "runtime/tensor/device.h"
#include "server/core/limits.h"

namespace ropewalk {

Status SubmitTensorWork(TaskPool& pool, const std::string& holder, std::function<Status()> work,
                        std::function<void(const Status&)> finish) {
  const auto status = std::make_shared<Status>();
  Task paid = [holder, status, work = std::move(work)] {
    const tensor::Payer payer(holder);
    *status = work();
  };
  Task answer = [status, finish = std::move(finish)] { finish(*status); };
  if (pool.TryPost(holder, std::move(paid), std::move(answer))) return OkStatus();
  return WithRetryHint(
      ResourceExhausted(
          "{} tensor calls are running or waiting{}; retry later or raise --tensor-queue",
          pool.places().HeldBy(holder), ShareNote(holder)),
      kOverloadRetryHint);
}

}  // namespace ropewalk
