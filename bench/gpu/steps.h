// Runs single steps of a model on the first GPU, and tells what their launches are and must cost.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bench/gpu/timer.h"
#include "runtime/models/model.h"

namespace ropewalk {

struct StepShape {
  std::string name;
  int streams = 1;
  int tokens = 1;  // of each stream
  int depth = 0;   // tokens that each has in the cache already
  SampleTask sampling;
};

class StepRecorder {
 public:
  // With room for each of the steps.
  static StatusOr<std::unique_ptr<StepRecorder>> Load(const formats::Checkpoint& checkpoint,
                                                      std::span<const StepShape> steps);

  kernels::Backend& backend() { return *backend_; }

  // The launches can be run again until the backend's next op.
  StatusOr<std::vector<kernels::cuda::KernelLaunch>> Record(const StepShape& shape);
  // The bytes and operations of one of them.
  Timing Cost(const StepShape& shape, const kernels::cuda::KernelLaunch& launch) const;

 private:
  StepRecorder(models::ModelConfig config, int rows)
      : config_(std::move(config)), workspace_(config_.needs, rows) {}

  models::ModelConfig config_;
  std::vector<kernels::cuda::KernelLaunch> launches_;
  std::unique_ptr<kernels::Backend> backend_;
  std::unique_ptr<models::Model> model_;
  nn::Workspace workspace_;
  Buffer logits_;
  Buffer pool_;
};

}  // namespace ropewalk
