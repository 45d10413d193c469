#include "runtime/nn/activations.h"

namespace ropewalk {

Activations::Activations(const ActivationWidths& widths) {
  x.width = normed.width = widths.model;
  q.width = attended.width = widths.query;
  k.width = v.width = widths.kv;
  hidden.width = widths.hidden;
  angles.width = kept_angles.width = widths.rotary;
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
