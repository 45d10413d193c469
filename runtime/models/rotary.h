#pragma once

#include "kernels/backend.h"
#include "runtime/models/config.h"
#include "runtime/nn/weight_store.h"

namespace ropewalk {

// The RoPE frequencies, in device memory, as Backend::RopeAngles takes them. Llama 3's scaling
// comes as a divisor for each, in the tensor rope_freqs.weight.
Buffer LoadRopeFrequencies(const ModelConfig& config, WeightStore& store);

}  // namespace ropewalk
