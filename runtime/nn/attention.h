#pragma once

#include <optional>

#include "kernels/backend.h"
#include "runtime/nn/activations.h"
#include "runtime/nn/layers.h"

namespace ropewalk {

// Self-attention with grouped heads, over the paged KV cache.
struct Attention {
  Linear query;
  // With no key, it reads what an earlier layer stored in the slot. With no value, that is the key.
  std::optional<Linear> key, value;
  Linear output;
  // For each head, before the rotation.
  std::optional<NormLayer> query_norm, key_norm, value_norm;
  std::optional<Linear> gate;  // its sigmoid multiplies what was attended to
  Buffer sinks;                // optional; a score for each head
  RopePairing pairing = RopePairing::kNeighbours;
  KvSlot slot;
  // For a layer whose heads are not those of the step's layout. It also has angles of its own.
  int own_kv_heads = 0;
  int own_head_dim = 0;

  // Reads act.normed and the angles.
  void Forward(const Step& step, Activations& act, Rows out,
               Epilogue epilogue = Epilogue::kStore) const;
  void AddTo(const Step& step, Activations& act) const {
    Forward(step, act, act.x, Epilogue::kAdd);
  }
};

}  // namespace ropewalk
