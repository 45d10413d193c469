// This instruction set's entries of SimdKernels.
#pragma once

#include "kernels/cpu/simd/table.h"
#include "kernels/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE {

#define RW_KERNEL(member, function, ...) std::type_identity_t<__VA_ARGS__> function;
#include "kernels/cpu/simd/table.inc"
#undef RW_KERNEL

// The file of each RowOp defines its own.
template <typename Op>
void MapRow(const Op& op, int row);

}  // namespace ropewalk::kernels::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
