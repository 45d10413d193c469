// The settings that decoders have in common.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/models/model.h"
#include "runtime/nn/layers.h"
#include "runtime/nn/rotary.h"

namespace ropewalk::models {

// What a family's files leave unsaid.
struct DecoderKind {
  RopePairing pairing = RopePairing::kHalves;
  bool has_rope = true;   // or else a table of positions
  bool centered = false;  // LayerNorm, and not RmsNorm
  // Unless its files say otherwise, the last of this many layers does not slide. 0: all slide.
  int window_period = 0;
  bool only_window_differs = true;  // between the layers that slide and the others
};

struct DecoderConfig {
  DecoderConfig(ModelSettings& settings, const DecoderKind& kind);

  void ReadExperts(ModelSettings& settings);
  // Of the layers that slide, or of the others.
  int ReadKvHeads(ModelSettings& settings, bool sliding) const;
  // Comes last, and refuses what the family has not taken up. It leaves `build` empty. `more`
  // describes the family's own settings.
  ModelConfig Summarize(ModelSettings& settings, std::string_view more = "") const;

  bool Slides(int layer) const { return window > 0 && slides[layer]; }
  nn::NormLayer LoadNorm(const nn::WeightScope& scope) const;

  bool centered = false;
  int layers = 0;
  int width = 0;
  std::vector<int> hidden_widths;  // of each layer
  int hidden_width = 0;            // the widest, and 0 if there are only experts
  int context = 0;
  float norm_epsilon = 0;
  int vocab_size = 0;
  int window = 0;  // 0: none
  std::vector<bool> slides;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  nn::RopeConfig rope;
  ExpertShape experts;
};

// From the metadata and from flags.
nn::RopeConfig ReadRopeConfig(ModelSettings& settings, int head_dim, int trained_context);

}  // namespace ropewalk::models
