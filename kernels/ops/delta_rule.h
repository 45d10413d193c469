// A Gated DeltaNet layer, as a backend takes it. For each token, each value head
//   1. convolves its query, key and value with those of the last few tokens, and applies silu;
//   2. scales the query and key to length 1;
//   3. lets its state decay, and corrects what the state recalls for the key towards the value;
//   4. gives what the state recalls for the query, normalized and gated.
// Prompts take the same steps token by token, so no cut changes a bit.
#pragma once

#include "kernels/ops/operands.h"

namespace ropewalk::inline ops {

inline constexpr int kMaxDeltaHeadDim = 256;
inline constexpr int kMaxDeltaTaps = 8;
inline constexpr float kUnitLengthEpsilon = 1e-6F;

struct DeltaRule {
  int layer = 0;                // among the recurrent ones
  int key_heads = 0;            // value head h has the query and key of head h % key_heads
  const float* taps = nullptr;  // [tap, oldest first][column of `mixed`]
  // For each value head.
  const float* decay_rates = nullptr;  // negative
  const float* decay_biases = nullptr;
  const float* norm = nullptr;  // the output's weights, the same for each head
  float epsilon = 0;

  Rows mixed;            // all queries, then all keys, then all values
  Rows decay, strength;  // a column for each value head
  Rows gate, out;
  bool operator==(const DeltaRule&) const = default;

  // Where a head's query (part 0), key (1) or value (2) starts in a row of `mixed`.
  constexpr int Column(int part, int head, int head_dim) const {
    return (part * key_heads + (part == 2 ? head : head % key_heads)) * head_dim;
  }

  // What is left of the state after one token.
  RW_HOST_DEVICE float Decay(int row, int head) const {
    const float x = decay[row][head] + decay_biases[head];
    const float softplus = x <= 20 ? static_cast<float>(PortableLog(1.0 + BoundedExp(x))) : x;
    return BoundedExp(decay_rates[head] * softplus);
  }
  RW_HOST_DEVICE float Strength(int row, int head) const {
    return 1 / (1 + BoundedExp(-strength[row][head]));
  }
};

}  // namespace ropewalk::inline ops
