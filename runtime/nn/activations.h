// The buffers of a forward pass, allocated once for the largest batch.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"

namespace ropewalk {

struct ActivationWidths {
  int model = 0;
  int query = 0;  // all heads together
  int kv = 0;
  int hidden = 0;
  int rotary = 0;
};

class Activations {
 public:
  explicit Activations(const ActivationWidths& widths);

  int64_t Bytes(int max_rows);
  Status Allocate(Backend& backend, int max_rows);
  // Sets every buffer's row count.
  void Resize(int rows);

  Rows x;  // the residual stream
  Rows normed;
  Rows q, k, v;
  Rows attended;
  Rows hidden;
  Rows angles;
  // For the kept span of shifted runs, in a step that has any; see Rope.
  Rows kept_angles, kept_q;
  std::vector<int32_t> kept_positions;

 private:
  std::array<Rows*, 10> All() {
    return {&x, &normed, &q, &k, &v, &attended, &hidden, &angles, &kept_angles, &kept_q};
  }

  Buffer memory_;
};

}  // namespace ropewalk
