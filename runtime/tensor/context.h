// Where one caller's ops run, and when they must stop.
#pragma once

#include <functional>
#include <utility>

#include "base/status.h"
#include "runtime/tensor/tensor.h"

namespace ropewalk::tensor {

// Cheap to make. One thread uses it at a time.
class Context {
 public:
  using Clock = kernels::StopCondition::Clock;

  explicit Context(kernels::Device& device, Clock::time_point deadline = Clock::time_point::max(),
                   std::function<bool()> cancelled = nullptr)
      : device_(&device), stop_{deadline, std::move(cancelled)} {}

  kernels::Device& device() const { return *device_; }
  // The same limits on another device.
  Context On(kernels::Device& device) const {
    return Context(device, stop_.deadline, stop_.cancelled);
  }

  // Cancelled or DeadlineExceeded once the work should stop.
  Status Check() const { return stop_.Check(); }

  // Counted against the device's quota.
  StatusOr<Tensor> Allocate(Spec spec) const { return Tensor::Allocate(*device_, std::move(spec)); }

  // As the device's. Ranges of items depend on the thread count, so results must not.
  template <typename T>
  Status Run(const T& kernel, int64_t items, double cost) const {
    return device_->Run(&kernel, items, cost, stop_);
  }
  Status Compute(const Routine& routine) const { return device_->Compute(routine, stop_); }
  kernels::Slices slices() const { return device_->slices(stop_); }

 private:
  kernels::Device* device_;
  kernels::StopCondition stop_;
};

}  // namespace ropewalk::tensor
