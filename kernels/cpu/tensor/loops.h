// The CPU's loops over runs of values, which do better than one item at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ops/tensor/code.h"
#include "kernels/ops/tensor/copy.h"
#include "kernels/ops/tensor/search.h"

namespace ropewalk::kernels::cpu::tensors {

// `result` may be the very memory of an operand of its own width, but overlaps none otherwise.
using FunctorLoop = void (*)(const std::byte* x, const std::byte* y, const std::byte* flags,
                             std::byte* result, int count, tensor::Type type, tensor::Fault* fault);
using ConversionLoop = void (*)(const std::byte* from, std::byte* to, int count);

// What a functor does with operands of one wide type.
struct FunctorInfo {
  bool takes = false;
  tensor::Type result = tensor::Type::kU8;  // u8 for a truth value, and otherwise wide
  bool may_fault = false;
};
FunctorInfo Describe(tensor::Opcode opcode, tensor::Type type);

FunctorLoop LoopOf(const tensor::Instruction& instruction, bool wide_vectors);
// Between a narrow `type` and its wide one.
ConversionLoop WideningLoop(tensor::Type type);
ConversionLoop NarrowingLoop(tensor::Type type);

// Runs each instruction on a block of values that stays in the first-level cache.
void RunRange(const tensor::ElementwiseKernel& kernel, int64_t begin, int64_t end,
              bool wide_vectors);

void RunRange(const tensor::SortRunsKernel& kernel, int64_t begin, int64_t end);
void RunRange(const tensor::RankPiecesKernel& kernel, int64_t begin, int64_t end);
void RunRange(const tensor::CopyKernel& kernel, int64_t begin, int64_t end);
// Strides are in elements.
void CopyRun(int size, const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
             int64_t count);

}  // namespace ropewalk::kernels::cpu::tensors
