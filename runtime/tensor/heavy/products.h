#pragma once

#include "runtime/tensor/heavy/work.h"

namespace ropewalk::tensor {

// How a product with a result of some type is worked.
struct ProductTypes {
  ProductTypes(Type a, Type b, Type result);

  Type operands;
  Type sums;
  heavy::ProductType kernel;
};

}  // namespace ropewalk::tensor
