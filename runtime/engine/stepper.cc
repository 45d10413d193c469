#include "runtime/engine/stepper.h"

#include <algorithm>

namespace ropewalk {
namespace {

Generation& GenerationOf(const StepPlan::Chunk& chunk) {
  return static_cast<Generation&>(*chunk.sequence);
}

}  // namespace

Status Stepper::Run(StepPlan& plan) {
  const Clock::time_point start = Clock::now();
  std::ranges::partition(plan.chunks,
                         [](const StepPlan::Chunk& chunk) { return !GenerationOf(chunk).pools(); });
  ListWanted(plan);
  const Rows hidden = runner_.Forward(plan, output_rows_);
  tasks_.clear();
  CollectMasks(hidden, start);
  for (const auto& [generation, index] : wanted_) {
    if (!generation->pools()) tasks_.push_back(generation->TaskAt(index));
  }
  const int sampled = static_cast<int>(tasks_.size());
  const int64_t stride = Rows::Stride(hidden.width);
  states_.resize((hidden.count - sampled) * stride);
  if (!states_.empty()) {
    runner_.backend().Download(hidden[sampled], std::as_writable_bytes(std::span(states_)));
  }
  results_.resize(sampled);
  runner_.Sample(hidden.Slice(0, sampled), tasks_, results_);
  RW_RETURN_IF_ERROR(runner_.backend().EndStep());

  const Clock::time_point end = Clock::now();
  for (int i = 0; i < hidden.count; ++i) {
    const auto& [generation, index] = wanted_[i];
    if (i < sampled) {
      generation->Accept(index, results_[i], end);
    } else {
      generation->AcceptState(std::span(states_).subspan((i - sampled) * stride, hidden.width));
    }
  }
  return OkStatus();
}

void Stepper::ListWanted(const StepPlan& plan) {
  masked_.clear();
  wanted_.clear();
  output_rows_.clear();
  int row = 0;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    Generation& generation = GenerationOf(chunk);
    if (chunk.end() >= generation.size() && generation.StartMasks(mask_workers_)) {
      masked_.push_back(&generation);
    }
    for (int index = chunk.first; index < chunk.end(); ++index, ++row) {
      if (!generation.WantsOutput(index)) continue;
      wanted_.push_back({&generation, index});
      output_rows_.push_back(row);
    }
  }
}

// Masks have had the forward pass's time, and get a quarter more. A generation whose mask is still
// not there sits steps out until it is, and then has its last token computed again.
void Stepper::CollectMasks(Rows hidden, Clock::time_point start) {
  if (masked_.empty()) return;
  // A backend may put its work off until something is read.
  float first_value = 0;
  runner_.backend().Download(hidden.data, std::as_writable_bytes(std::span(&first_value, 1)));
  const Clock::time_point now = Clock::now();
  for (Generation* generation : masked_) generation->CollectMasks(now + (now - start) / 4);
}

}  // namespace ropewalk
