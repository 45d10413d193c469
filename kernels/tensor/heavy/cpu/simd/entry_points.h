// The functions of heavy::SimdKernels, for the instruction set being compiled.
#pragma once

#include "kernels/cpu/simd/vectors.h"
#include "kernels/tensor/heavy/cpu/simd_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace ropewalk::HWY_NAMESPACE {

namespace product {
void MultiplyBlock(const heavy::Product& p, heavy::Update update, heavy::ProductScratch& scratch);
}

extern const heavy::SimdKernels kHeavyKernels;

}  // namespace ropewalk::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
