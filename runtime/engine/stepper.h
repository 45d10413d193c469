// Carries out one planned step: the forward pass, and what each generation wants of its rows.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/engine/generation.h"
#include "runtime/engine/model_runner.h"
#include "runtime/engine/token_masks.h"

namespace ropewalk {

class Stepper {
 public:
  Stepper(ModelRunner& runner, Doorbell& doorbell) : runner_(runner), mask_workers_(doorbell) {}

  // The plan's sequences are Generations. Its chunks may be put in another order.
  Status Run(StepPlan& plan);

 private:
  struct Wanted {
    Generation* generation;
    int index;
  };

  void ListWanted(const StepPlan& plan);
  void CollectMasks(Rows hidden, Clock::time_point start);

  ModelRunner& runner_;
  MaskWorkers mask_workers_;
  std::vector<Generation*> masked_;
  // Rows to sample from, then rows to pool.
  std::vector<Wanted> wanted_;
  std::vector<int32_t> output_rows_;
  std::vector<SampleTask> tasks_;
  std::vector<SampleResult> results_;
  std::vector<float> states_;
};

}  // namespace ropewalk
