// Keeps what a load has quantized, so that the next start only reads it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"
#include "runtime/quantize/quantize.h"

namespace ropewalk {

struct QuantizeCache {
  std::filesystem::path folder;
  // Asked while weights are converted. True ends the call with kCancelled.
  std::function<bool()> cancelled;
};

// Has the keys and tensors of Quantized(source, ...), where `source` was opened from `path`, but no
// folder(). A cache that cannot be written is only a warning.
StatusOr<std::unique_ptr<Checkpoint>> QuantizedOnce(const std::filesystem::path& path,
                                                    std::unique_ptr<Checkpoint> source,
                                                    QuantPreset preset, int threads,
                                                    const QuantizeCache& cache);

}  // namespace ropewalk
