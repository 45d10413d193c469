// Estimates, from the weights alone, which columns of a matrix meet large activations.
#pragma once

#include <vector>

#include "base/status.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk {

// For EncodeValues. Empty but for the output matrix; in the layers such an estimate gains little.
StatusOr<std::vector<float>> ColumnImportance(const Checkpoint& model, const TensorInfo& matrix);

}  // namespace ropewalk
