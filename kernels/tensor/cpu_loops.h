// The CPU's loops over a block of values, in the best instruction set that it has.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/tensor/code.h"

namespace ropewalk::tensor {

// `result` may be the very memory of an operand of its own width, but overlaps none otherwise.
using FunctorLoop = void (*)(const std::byte* x, const std::byte* y, const std::byte* flags,
                             std::byte* result, int count, Type type, Fault* fault);
using ConversionLoop = void (*)(const std::byte* from, std::byte* to, int count);

FunctorLoop LoopOf(const Instruction& instruction);
// Between a narrow `type` and its wide one.
ConversionLoop WideningLoop(Type type);
ConversionLoop NarrowingLoop(Type type);

}  // namespace ropewalk::tensor
