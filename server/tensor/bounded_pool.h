// Goes with the last include of it.
#pragma once

#include "base/fair_pool.h"
#include "base/status.h"

namespace ropewalk {

// TaskPool::TryPost for a tensor call. The holder pays for the tensors that `work` makes.
Status SubmitTensorWork(TaskPool& pool, const std::string& holder, std::function<Status()> work,
                        std::function<void(const Status&)> finish);

struct BoundedPool : TaskPool {
  using TaskPool::TaskPool;
  Status Submit(const std::string& holder, std::function<Status()> work,
                std::function<void(const Status&)> finish) {
    return SubmitTensorWork(*this, holder, std::move(work), std::move(finish));
  }
};

}  // namespace ropewalk
