// Translates a config.json's RoPE settings.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/formats/hf_architectures.h"
#include "runtime/formats/hf_config.h"

namespace ropewalk {

// Only an architecture that is `partial` may rotate less than the whole head.
void TranslateRope(const HfConfig& config, std::string_view architecture, uint32_t head_size,
                   uint32_t context, bool partial, HfModel& model);

}  // namespace ropewalk
