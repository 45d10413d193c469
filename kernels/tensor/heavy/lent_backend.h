// A backend of the tensor ops' own, which is opened on first use and lent to one thread at a time.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "kernels/backend.h"

namespace ropewalk::heavy {

class LentBackend {
 public:
  using Opener = std::function<StatusOr<std::unique_ptr<Backend>>()>;

  explicit LentBackend(Opener open) : open_(std::move(open)) {}

  // See Kernels::WithBackend.
  Status Use(const ScratchLimits& limits, const std::function<void(Backend&)>& use) {
    const std::lock_guard lock(mutex_);
    if (backend_ == nullptr || limits.rows > reserved_.rows ||
        limits.matmul_columns > reserved_.matmul_columns) {
      RW_RETURN_IF_ERROR(Reopen(limits));
    }
    use(*backend_);
    return backend_->EndStep();
  }

 private:
  static constexpr int64_t kMostValues = 16 << 20;

  // A backend gives its scratch back only when it closes.
  Status Reopen(const ScratchLimits& limits) {
    backend_.reset();
    reserved_.rows = std::max(reserved_.rows, limits.rows);
    reserved_.matmul_columns = std::max(reserved_.matmul_columns, limits.matmul_columns);
    if (int64_t{reserved_.rows} * reserved_.matmul_columns > kMostValues) {
      reserved_.rows = limits.rows;
      reserved_.matmul_columns = limits.matmul_columns;
    }
    RW_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, open_());
    RW_RETURN_IF_ERROR(backend->ReserveScratch(reserved_));
    backend_ = std::move(backend);
    return OkStatus();
  }

  Opener open_;
  std::mutex mutex_;
  std::unique_ptr<Backend> backend_;
  ScratchLimits reserved_ = {.rows = 128, .matmul_columns = 1024, .vocab_size = 1, .logit_rows = 1};
};

}  // namespace ropewalk::heavy
