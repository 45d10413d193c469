// The register machine on one element, as a GPU thread runs it.
#pragma once

#include <cstring>

#include "kernels/ops/tensor/functors.h"

namespace ropewalk::tensor::inline portable {

template <typename T>
RW_SCALAR T Get(const Slot& slot) {
  T value;
  memcpy(static_cast<void*>(&value), &slot, sizeof(T));
  return value;
}

template <typename T>
RW_SCALAR void Put(T value, Slot& slot) {
  memcpy(&slot, static_cast<const void*>(&value), sizeof(T));
}

template <Opcode kOpcode, typename T>
RW_SCALAR void ExecuteAs([[maybe_unused]] const Instruction& step, [[maybe_unused]] Slot* registers,
                         [[maybe_unused]] Fault* fault) {
  if constexpr (Takes<kOpcode, T>) {
    const T y = Get<T>(registers[step.y]);
    if constexpr (kMayFault<kOpcode, T>) {
      if (Refuses<kOpcode>(y)) fault->Report(static_cast<int>(kOpcode) + 1, y);
    }
    Put<ResultOf<kOpcode, T>>(Functor<kOpcode>::Of(Get<T>(registers[step.x]), y,
                                                   Get<int32_t>(registers[step.flag]), step.type),
                              registers[step.result]);
  }
}

template <typename T>
RW_SCALAR void Execute(const Instruction& step, Slot* registers, Fault* fault) {
  switch (step.opcode) {
#define RW_FUNCTOR(name, ...) \
  case Opcode::k##name:       \
    return ExecuteAs<Opcode::k##name, T>(step, registers, fault);
#include "kernels/ops/tensor/functors.inc"
#undef RW_FUNCTOR
    case Opcode::kConstant:
      return;
  }
}

RW_SCALAR void RunItem(const ElementwiseKernel& kernel, int64_t item) {
  constexpr int kOutput = ElementwiseKernel::kOutput;
  const Code& code = kernel.code;
  Slot registers[Code::kRegisters];
  const int64_t output_at = kernel.operands[kOutput].offset + kernel.walk.Offset(kOutput, item);
  for (int64_t fold = kernel.first_fold; fold < kernel.end_fold; ++fold) {
    for (int input = 0; input < code.inputs; ++input) {
      const std::byte* data = kernel.operands[input].data;
      int64_t at = kernel.operands[input].offset + kernel.walk.Offset(input, item);
      if (input < ElementwiseKernel::kFoldedInputs) at += kernel.folds.Offset(input, fold);
      if (data == nullptr) {
        Put(at, registers[input]);
      } else {
        VisitType(kernel.types[input],
                  [&](auto element) { Put(Load(element, data, at), registers[input]); });
      }
    }
    for (int i = 0; i < code.length; ++i) {
      const Instruction step = code.instructions[i];
      if (step.opcode == Opcode::kConstant) {
        registers[step.result] = code.constants[step.x];
      } else {
        VisitWide(OperandType(step),
                  [&](auto zero) { Execute<decltype(zero)>(step, registers, kernel.fault); });
      }
    }
    VisitType(kernel.types[kOutput], [&](auto element) {
      using Wide = typename decltype(element)::Wide;
      Store(element, Get<Wide>(registers[code.result]), kernel.operands[kOutput].data, output_at);
    });
  }
}

}  // namespace ropewalk::tensor::inline portable
