// The op table's rows for products, linear algebra and the Model family.
#pragma once

#include <vector>

#include "runtime/tensor/op.h"

namespace ropewalk::tensor {

void AddHeavyOps(std::vector<Op>& table);

}  // namespace ropewalk::tensor
