// Converts a model's weights to a smaller type, with the mix of types that llama-quantize uses.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk {

// The values are those of GGUF's general.file_type.
enum class QuantPreset : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ8_0 = 7,
  kQ5_0 = 8,
  kQ5_1 = 9,
  kQ4_K_M = 15,
  kQ5_K_M = 17,
  kQ6_K = 18,
  kBF16 = 32,
};

// Ignores case. The error lists the names.
StatusOr<QuantPreset> ParseQuantPreset(std::string_view name);
std::string_view QuantPresetName(QuantPreset preset);

// A view of `source` that encodes rows as they are read. Each ReadRows call uses up to `threads`
// threads, and the bytes do not depend on how many.
std::unique_ptr<Checkpoint> Quantized(std::unique_ptr<Checkpoint> source, QuantPreset preset,
                                      int threads);

}  // namespace ropewalk
