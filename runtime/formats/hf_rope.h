// Translates a config.json's RoPE settings.
#pragma once

#include "runtime/formats/hf_builder.h"

namespace ropewalk {

struct RopeDefaults {
  float base = 10000;
  float share = 0;  // of a head that is rotated; 0 for an architecture that must rotate it all
  bool has_sections = false;
};

// rope_scaling, or else rope_parameters.
HfConfig RopeSection(const HfConfig& config);

void TranslateRope(HfBuilder& out, const HfConfig& rope, const HfSizes& sizes,
                   const RopeDefaults& defaults = {});

}  // namespace ropewalk
