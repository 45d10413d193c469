#pragma once

#include <optional>

#include "kernels/backend.h"
#include "runtime/nn/activations.h"
#include "runtime/nn/layers.h"

namespace ropewalk {

// Self-attention with grouped heads, over the paged KV cache.
struct Attention {
  Linear query, key, value, output;
  // For each head, before the rotation.
  std::optional<NormLayer> query_norm, key_norm;
  RopePairing pairing = RopePairing::kNeighbours;
  KvSlot slot;

  // Reads act.normed and act.angles, and adds to act.x.
  void AddTo(const Step& step, Activations& act) const;
};

}  // namespace ropewalk
