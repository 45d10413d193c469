// The instruction sets that the kernels are compiled for.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/cpu/simd/table.h"

namespace ropewalk::kernels::cpu {

struct SimdTarget {
  std::string_view name;
  const simd::SimdKernels* kernels;
};

// The instruction sets that this CPU can run, best first.
std::vector<SimdTarget> SupportedSimdTargets();

}  // namespace ropewalk::kernels::cpu
