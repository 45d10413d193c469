// Lets whoever runs a task refuse the working memory that code far below it is about to take.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "base/status.h"

namespace ropewalk {

// While it lives, `allow` is asked about this thread's needs.
class ScratchMeter {
 public:
  explicit ScratchMeter(std::function<Status(int64_t)> allow)
      : allow_(std::move(allow)), outer_(std::exchange(current_, this)) {}
  ~ScratchMeter() { current_ = outer_; }
  ScratchMeter(const ScratchMeter&) = delete;
  ScratchMeter& operator=(const ScratchMeter&) = delete;

  // `bytes` is all that is needed at once, and not on top of what was asked for before.
  static Status Need(int64_t bytes) { return current_ ? current_->allow_(bytes) : OkStatus(); }

 private:
  static inline thread_local const ScratchMeter* current_ = nullptr;

  const std::function<Status(int64_t)> allow_;
  const ScratchMeter* const outer_;
};

}  // namespace ropewalk
