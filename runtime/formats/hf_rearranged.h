// Reads a GGUF tensor from a Hugging Face folder, which may store it in another form.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/formats/safetensors.h"

namespace ropewalk::formats {

struct Rearrangement {
  using IndexMap = std::function<int64_t(int64_t)>;
  enum Storage {
    kPlain,
    kTransposed,  // in its last two dimensions
    kStacked,  // one tensor for each index of the first dimension, which {} in its name stands for
    kMxfp4,    // NAME_blocks has the codes, two neighbours in a byte, and NAME_scales the rest
  };

  std::vector<int64_t> source_shape;  // once the storage is undone
  std::vector<int64_t> shape;
  // Where in the source a row, counted through all outer dimensions, and a column are. Optional.
  IndexMap row, column;
  Storage storage = kPlain;
  float (*convert)(float) = nullptr;
  bool as_floats = false;  // implied for a vector
};

// The names of the stored tensors.
std::vector<std::string> StoredParts(const std::string& name, const Rearrangement& form);

// Checks the parts' shapes. The result has no name.
StatusOr<TensorInfo> DescribeRearranged(const Rearrangement& form,
                                        std::span<const Safetensors::Tensor> parts);

Status ReadRearranged(const Rearrangement& form, std::span<const Safetensors::Tensor> parts,
                      const Safetensors& stored, const TensorInfo& tensor, int64_t first_row,
                      std::span<std::byte> out);

}  // namespace ropewalk::formats
