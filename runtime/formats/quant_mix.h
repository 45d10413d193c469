// Which type each tensor gets. A preset's name promises the size and the quality of the file that
// llama-quantize makes, so the choices are the same.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/dtype.h"
#include "runtime/formats/checkpoint.h"

namespace ropewalk {

// With tied embeddings, that is the token embedding.
std::string_view OutputMatrixName(const Checkpoint& model);

// The tensors of `source`, in order, with their new types. Most matrices get `base`; Q4_K and Q5_K
// stand for the medium mixes.
std::vector<TensorInfo> ChooseTypes(const Checkpoint& source, DType base);

}  // namespace ropewalk
