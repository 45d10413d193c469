// Compiled once for each instruction set.
#include "kernels/cpu/simd/entry_points.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

void MapAnyRow(const RowOp& op, int row) {
  std::visit([row](const auto& one) { MapRow(one, row); }, op);
}

extern const SimdKernels kKernels = {
#define RW_KERNEL(member, function, ...) function,
#include "kernels/cpu/simd/table.inc"
#undef RW_KERNEL
    kLanes == 16};

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
