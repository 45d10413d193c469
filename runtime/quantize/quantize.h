// Converts a model's weights to a smaller type, with the mix of types that llama-quantize uses.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "kernels/quant/dtype.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk::quantize {

// Which type each tensor gets. A preset's name promises the size and the quality of the file that
// llama-quantize makes, so the choices are the same.

// The tensors of `source`, in order, with their new types. Most matrices get `base`; Q4_K and Q5_K
// stand for the medium mixes.
std::vector<formats::TensorInfo> ChooseTypes(const formats::Checkpoint& source, DType base);

// For EncodeValues: which columns meet large activations, judged from the weights alone. Empty but
// for the output matrix; in the layers such an estimate gains little.
StatusOr<std::vector<float>> ColumnImportance(const formats::Checkpoint& model,
                                              const formats::TensorInfo& matrix);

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
std::unique_ptr<formats::Checkpoint> Quantized(std::unique_ptr<formats::Checkpoint> source,
                                               QuantPreset preset, int threads);

// Keeps what a load has quantized, so that the next start only reads it.
struct QuantizeCache {
  std::filesystem::path folder;
  // Asked while weights are converted. True ends the call with kCancelled.
  std::function<bool()> cancelled;
};

// Has the keys and tensors of Quantized(source, ...), where `source` was opened from `path`, but no
// folder(). A cache that cannot be written is only a warning.
StatusOr<std::unique_ptr<formats::Checkpoint>> QuantizedOnce(
    const std::filesystem::path& path, std::unique_ptr<formats::Checkpoint> source,
    QuantPreset preset, int threads, const QuantizeCache& cache);

}  // namespace ropewalk::quantize
