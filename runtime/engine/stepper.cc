#include "runtime/engine/stepper.h"

#include <algorithm>

namespace ropewalk::engine {

Flight Stepper::Start(StepPlan& plan) {
  Flight flight = {.start = Clock::now()};
  std::ranges::partition(plan.chunks, [&](const auto& chunk) { return !Of(chunk).pools(); });
  std::vector<Generation*> masked;
  for (const StepPlan::Chunk& chunk : plan.chunks) {
    Generation& generation = Of(chunk);
    if (chunk.end() >= generation.size() && generation.StartMasks(mask_workers_)) {
      masked.push_back(&generation);
    }
    Flight::Outputs& outputs = flight.outputs.emplace_back(Flight::Outputs{generation.id});
    for (int index = chunk.first; index < chunk.end(); ++index) {
      if (!generation.WantsOutput(index)) continue;
      outputs.indexes.push_back(index);
      flight.batch.output_rows.push_back(flight.batch.rows() + index - chunk.first);
    }
    flight.batch.Add(generation, chunk.first, chunk.end());
  }
  const Rows hidden = runner_.Forward(flight.batch);
  if (!masked.empty()) CollectMasks(masked, hidden, flight.start);

  tasks_.clear();
  for (const auto& [id, indexes] : flight.outputs) {
    Generation& generation = *open_.at(id);
    if (generation.pools()) break;
    for (const int index : indexes) tasks_.push_back(generation.TaskAt(index));
  }
  const int sampled = static_cast<int>(tasks_.size());
  flight.pooled =
      runner_.ReadPooled(hidden.Slice(sampled, hidden.count - sampled), flight.pooled_values);
  flight.results.resize(sampled);
  runner_.Sample(hidden.Slice(0, sampled), tasks_, flight.results);
  flight.ticket = runner_.backend().Submit();
  return flight;
}

// Masks have had the forward pass's time, and get a quarter more. A generation whose mask is still
// not there sits steps out until it is, and then has its last token computed again.
void Stepper::CollectMasks(std::span<Generation* const> masked, Rows hidden,
                           Clock::time_point start) {
  // A backend may put its work off until something is read.
  float first_value = 0;
  runner_.backend().Download(hidden.data, std::as_writable_bytes(std::span(&first_value, 1)));
  const Clock::time_point now = Clock::now();
  for (Generation* generation : masked) generation->CollectMasks(now + (now - start) / 4);
}

bool Stepper::RunAhead(const StepPlan& plan, const Flight& flight) {
  const auto can = [&](const auto& chunk) { return Of(chunk).CanRunAhead(chunk.end()); };
  if (!std::ranges::all_of(plan.chunks, can)) return false;
  int tasks = 0;
  for (size_t i = 0; i < plan.chunks.size(); ++i) {
    tasks += static_cast<int>(flight.outputs[i].indexes.size());
    Generation& generation = Of(plan.chunks[i]);
    if (plan.chunks[i].end() == generation.size() && !generation.ended()) {
      generation.ExpectToken(tasks - 1);
    }
  }
  return true;
}

Status Stepper::Land(const Flight& flight) {
  RW_RETURN_IF_ERROR(runner_.backend().Wait(flight.ticket));
  const Clock::time_point now = Clock::now();
  const int sampled = static_cast<int>(flight.results.size());
  int row = 0;
  for (const auto& [id, indexes] : flight.outputs) {
    const auto found = open_.find(id);
    if (found == open_.end()) {
      row += static_cast<int>(indexes.size());
      continue;
    }
    Generation& generation = *found->second;
    generation.BeginResults();
    for (const int index : indexes) {
      if (generation.pools()) {
        generation.AcceptState(std::span(flight.pooled[row++ - sampled], flight.pooled.width));
      } else {
        generation.Accept(index, flight.results[row++], now);
      }
    }
  }
  return OkStatus();
}

}  // namespace ropewalk::engine
