// Starts planned steps on the device, and gives each generation what it wants of their rows.
#pragma once

#include <vector>

#include "runtime/engine/generation.h"
#include "runtime/engine/model_runner.h"
#include "runtime/engine/scheduler.h"
#include "runtime/engine/token_masks.h"

namespace ropewalk::engine {

// A step that has been submitted. It must land before it is destroyed.
struct Flight {
  // A chunk's part of the batch's output rows.
  struct Outputs {
    SequenceId sequence;
    std::vector<int> indexes;  // of their tokens
  };

  Batch batch;
  std::vector<Outputs> outputs;  // for each chunk
  Clock::time_point start;
  kernels::Ticket ticket{};
  // Rows that are sampled from come before those that are pooled.
  std::vector<SampleResult> results;
  Rows pooled;
  std::vector<float> pooled_values;
};

class Stepper {
 public:
  Stepper(ModelRunner& runner, const Generations& open, Doorbell& doorbell)
      : runner_(runner), open_(open), mask_workers_(doorbell) {}

  // The plan's chunks may be put in another order.
  Flight Start(StepPlan& plan);
  // Lets the next step be planned while this one runs, if all its generations can go on without
  // their results. No other step may be in flight. Returns whether it did.
  bool RunAhead(const StepPlan& plan, const Flight& flight);
  // Waits for the step. Generations that have been removed since are left out.
  Status Land(const Flight& flight);

 private:
  Generation& Of(const StepPlan::Chunk& chunk) const { return *open_.at(chunk.sequence->id); }
  void CollectMasks(std::span<Generation* const> masked, Rows hidden, Clock::time_point start);

  ModelRunner& runner_;
  const Generations& open_;
  MaskWorkers mask_workers_;
  std::vector<SampleTask> tasks_;
};

}  // namespace ropewalk::engine
