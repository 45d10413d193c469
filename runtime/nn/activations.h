// The buffers of a forward pass, allocated once for the largest batch.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/status.h"
#include "kernels/backend.h"
#include "runtime/nn/output_step.h"

namespace ropewalk {

// Each is the widest that any layer needs, or 0 if none does.
struct ActivationWidths {
  int model = 0;
  int query = 0;  // all heads together
  int kv = 0;
  int hidden = 0;
  int rotary = 0;
  int sliding_rotary = 0;
  int branch = 0;
  int gate = 0;
  int mixed = 0;
  int scores = 0;
  int strengths = 0;
  int layer_inputs = 0;
  int final_states = 0;
};

// `kept` is for the kept span of shifted runs, in a step that has any; see Rope.
struct Angles {
  Rows own, kept;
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
  Angles angles, sliding_angles;
  Rows kept_q;
  Rows branch;  // a layer's output, if it is not added to x at once
  Rows gate;
  Rows mixed;   // DeltaNet's queries, keys and values, or a row of embeddings for each layer
  Rows scores;  // for each expert, or DeltaNet's decays
  Rows strengths;
  Rows layer_inputs;
  Rows final_states;  // of every row, for a prediction head
  std::vector<int32_t> kept_positions;
  OutputStep output_step;

 private:
  auto All() {
    return std::array{&x,
                      &normed,
                      &q,
                      &k,
                      &v,
                      &attended,
                      &hidden,
                      &angles.own,
                      &angles.kept,
                      &sliding_angles.own,
                      &sliding_angles.kept,
                      &kept_q,
                      &branch,
                      &gate,
                      &mixed,
                      &scores,
                      &strengths,
                      &layer_inputs,
                      &final_states};
  }

  Buffer memory_;
};

}  // namespace ropewalk
