// The register machine that all elementwise work, and every reduction, runs on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/ops/tensor/kernel.h"
#include "kernels/ops/tensor/type.h"
#include "kernels/ops/tensor/walk.h"

namespace ropewalk::tensor::inline portable {

enum class Opcode : uint8_t {
#define RW_FUNCTOR(name, ...) k##name,
#include "kernels/ops/tensor/functors.inc"
#undef RW_FUNCTOR
  kConstant,  // x indexes the constants
};

// Arithmetic is done in six types. The others are widened on load, and narrowed after each op.
constexpr Type WideType(Type type) {
  if (IsComplex(type)) return Type::kC128;
  if (IsFloat(type)) return type == Type::kF64 ? type : Type::kF32;
  if (type == Type::kU32 || type == Type::kU64) return Type::kU64;
  return type == Type::kS64 ? type : Type::kS32;
}

// One value of any wide type.
struct Slot {
  uint64_t words[2];
};

struct Instruction {
  Opcode opcode;
  Type type;  // of x and y, but for kSaturate*, where it is the target
  uint8_t result, x, y, flag;
};

// The sizes keep an ElementwiseKernel within the 4 KiB that a CUDA kernel's arguments may take.
struct Code {
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxConstants = 32;
  static constexpr int kMaxInstructions = 256;
  static constexpr int kRegisters = 48;

  Slot constants[kMaxConstants] = {};
  Instruction instructions[kMaxInstructions] = {};
  int16_t length = 0;
  int16_t inputs = 0;  // they are loaded into the first registers
  uint8_t result = 0;
  Type result_type = Type::kU8;
  Type widest = Type::kS32;
  bool may_fault = false;
};

// The type that an instruction's operands have in their registers.
constexpr Type OperandType(const Instruction& instruction) {
  const bool saturates = instruction.opcode == Opcode::kSaturateSigned ||
                         instruction.opcode == Opcode::kSaturateUnsigned;
  return saturates ? Type::kF64 : WideType(instruction.type);
}

// For each index of `walk`, runs the code once for each fold, in order, and stores each result. A
// reduction names its output as an input too. A fault's cause is 1 more than the opcode.
struct ElementwiseKernel {
  static constexpr int kOutput = Code::kMaxInputs;
  static constexpr int kFoldedInputs = 2;

  struct Operand {
    // Without data, an input's value is its own offset, as an s64.
    std::byte* data = nullptr;
    int64_t offset = 0;
  };

  Code code;
  Operand operands[kOutput + 1];
  Type types[RoundUp(kOutput + 1, 8)] = {};
  Walk<kOutput + 1> walk;
  Walk<kFoldedInputs> folds;  // moves the first inputs further
  int64_t first_fold = 0;
  int64_t end_fold = 1;
  Fault* fault = nullptr;
};
static_assert(sizeof(ElementwiseKernel) <= 4080);
// It has no padding, whose leftover bytes the simulator could take for a host pointer.
static_assert(std::has_unique_object_representations_v<ElementwiseKernel>);

}  // namespace ropewalk::tensor::inline portable
