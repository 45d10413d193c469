#include "runtime/nn/activations.h"

namespace ropewalk {

Activations::Activations(const ActivationWidths& widths) {
  x.width = normed.width = widths.model;
  q.width = attended.width = widths.query;
  k.width = v.width = widths.kv;
  hidden.width = widths.hidden;
  angles.own.width = angles.kept.width = widths.rotary;
  sliding_angles.own.width = sliding_angles.kept.width = widths.sliding_rotary;
  branch.width = widths.branch;
  gate.width = widths.gate;
  mixed.width = widths.mixed;
  scores.width = widths.scores;
  strengths.width = widths.strengths;
  layer_inputs.width = widths.layer_inputs;
  final_states.width = widths.final_states;
  kept_q.width = widths.rotary > 0 ? widths.query : 0;
}

int64_t Activations::Bytes(int max_rows) {
  int64_t floats = 0;
  for (const Rows* rows : All()) floats += max_rows * Rows::Stride(rows->width);
  return floats * int64_t{sizeof(float)};
}

Status Activations::Allocate(Backend& backend, int max_rows) {
  RW_ASSIGN_OR_RETURN(memory_, backend.Allocate(Bytes(max_rows)));
  kept_positions.reserve(max_rows);
  output_step.Reserve(max_rows);
  auto* next = reinterpret_cast<float*>(memory_.get());
  for (Rows* rows : All()) {
    rows->data = next;
    next = (*rows)[max_rows];
  }
  return OkStatus();
}

void Activations::Resize(int rows) {
  for (Rows* buffer : All()) buffer->count = rows;
}

}  // namespace ropewalk
