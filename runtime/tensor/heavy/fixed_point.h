#pragma once

#include <cstdint>

#include "base/status.h"

namespace ropewalk::tensor {

// multiplier / 2^shift, as `rescale` takes them.
struct FixedPointScale {
  int32_t multiplier = 0;
  int32_t shift = 0;
};

// The nearest one whose multiplier is below 2^bits: 31 for s32 values, and 15 for 48-bit ones.
// Refuses a scale that is not positive, or that would need a shift below 2.
StatusOr<FixedPointScale> FindFixedPointScale(double scale, int bits);

}  // namespace ropewalk::tensor
