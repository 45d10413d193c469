#include "runtime/tensor/heavy/fixed_point.h"

#include <algorithm>
#include <cmath>

namespace ropewalk::tensor {

StatusOr<FixedPointScale> FindFixedPointScale(double scale, int bits) {
  if (!(scale > 0) || std::isinf(scale)) {
    return InvalidArgument("the scale is {}, but must be positive and finite", scale);
  }
  int exponent = 0;
  // Halves go to even.
  int64_t multiplier = std::llrint(std::ldexp(std::frexp(scale, &exponent), bits));
  int shift = bits - exponent;
  if (multiplier == int64_t{1} << bits) {
    multiplier /= 2;
    --shift;
  }
  if (shift < 2) {
    return InvalidArgument(
        "the scale {} needs a shift of {}, and the least is 2; it must be below 2^{}", scale, shift,
        bits - 2);
  }
  multiplier >>= std::clamp(shift - 62, 0, 62);
  return FixedPointScale{static_cast<int32_t>(multiplier), std::min(shift, 62)};
}

}  // namespace ropewalk::tensor
