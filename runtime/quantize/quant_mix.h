// Which type each tensor gets. A preset's name promises the size and the quality of the file that
// llama-quantize makes, so the choices are the same.
#pragma once

#include <vector>

#include "base/status.h"
#include "kernels/quant/dtype.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk {

// The tensors of `source`, in order, with their new types. Most matrices get `base`; Q4_K and Q5_K
// stand for the medium mixes.
std::vector<TensorInfo> ChooseTypes(const Checkpoint& source, DType base);

// For EncodeValues: which columns meet large activations, judged from the weights alone. Empty but
// for the output matrix; in the layers such an estimate gains little.
StatusOr<std::vector<float>> ColumnImportance(const Checkpoint& model, const TensorInfo& matrix);

}  // namespace ropewalk
