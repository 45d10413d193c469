#pragma once

#include "runtime/tensor/context.h"
#include "runtime/tensor/ops/families.h"

namespace ropewalk::tensor {

// Sorts each row of `values`, seen as `rows`, along its middle axis. The result is s64, and holds a
// SortEntry for each of [outer, inner, length].
StatusOr<Tensor> SortRows(const Context& context, const Tensor& values, const AroundAxis& rows,
                          bool descending);

}  // namespace ropewalk::tensor
