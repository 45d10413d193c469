// The layers through which a token sees others.
#pragma once

#include <array>
#include <optional>

#include "runtime/nn/layers.h"
#include "runtime/nn/rotary.h"

namespace ropewalk::nn {

// Self-attention with grouped heads, over the paged KV cache.
class Attention final : public Mixer {
 public:
  struct Parts {
    Linear query;
    // With no key, it reads what an earlier layer stored. With no value, that is the key.
    std::optional<Linear> key, value;
    Linear output;
    // For each head, before the rotation.
    std::optional<NormLayer> query_norm, key_norm, value_norm;
    std::optional<Linear> gate;  // its sigmoid multiplies what was attended to
    Buffer sinks;                // optional; a score for each head
  };

  Attention(Needs& needs, Parts parts, const PagedCache& cache, const Rotation& rotation = {});

  // `out` may be x.
  void Forward(const Pass& pass, Rows x, Rows out, bool add) const override;

 private:
  Parts parts_;
  PagedCache cache_;
  Rotation rotation_;
  std::array<Scratch, 6> scratch_;
};

struct DeltaNetShape {
  StateLayout state;  // of one layer
  int key_heads = 0;

  int value_width() const { return state.heads * state.head_dim; }
  int mixed_width() const { return value_width() + 2 * key_heads * state.head_dim; }
};

// A Gated DeltaNet layer, which remembers a sequence in a state of fixed size.
class DeltaNet final : public Mixer {
 public:
  DeltaNet(const WeightScope& block, int width, const DeltaNetShape& shape, float epsilon);

  void Forward(const Pass& pass, Rows x, Rows out, bool add) const override;

 private:
  Linear mixed_, gate_, decay_, strength_, output_;
  Buffer taps_, decay_rates_, decay_biases_, norm_;
  DeltaRule rule_;  // without its rows
  std::array<Scratch, 5> scratch_;
};

}  // namespace ropewalk::nn
