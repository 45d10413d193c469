#include "runtime/tensor/code_builder.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/tensor/loops.h"

namespace ropewalk::tensor {
namespace {

constexpr int kFirstStep = Code::kMaxInputs;

Type Wider(Type wide, Type type) {
  return SizeOf(WideType(type)) > SizeOf(wide) ? WideType(type) : wide;
}

bool IsNarrowing(Opcode opcode) {
  return opcode >= Opcode::kNarrowU8 && opcode <= Opcode::kNarrowC64;
}

}  // namespace

Term CodeBuilder::Input(Type type) {
  widest_ = Wider(widest_, type);
  return {inputs_++, type};
}

Term CodeBuilder::Append(const Step& step, Type result) {
  widest_ = Wider(widest_, result);
  steps_.push_back(step);
  return {kFirstStep + static_cast<int>(steps_.size()) - 1, result};
}

Term CodeBuilder::Narrow(Term x, Type to) {
  if (to != WideType(to)) narrowed_to_ = to;
  // clang-format off
  switch (to) {
    case Type::kU8: return Cast(Opcode::kNarrowU8, x, to);
    case Type::kU16: return Cast(Opcode::kNarrowU16, x, to);
    case Type::kU32: return Cast(Opcode::kNarrowU32, x, to);
    case Type::kS8: return Cast(Opcode::kNarrowS8, x, to);
    case Type::kS16: return Cast(Opcode::kNarrowS16, x, to);
    case Type::kBF16: return Cast(Opcode::kNarrowBF16, x, to);
    case Type::kF16: return Cast(Opcode::kNarrowF16, x, to);
    case Type::kC64: return Cast(Opcode::kNarrowC64, x, to);
    default: return {x.id, to};
  }
  // clang-format on
}

Term CodeBuilder::ToInteger(Term x, Type to) {
  const bool fits = !IsInteger(x.type) || Promote(x.type, to) == to;
  if (!IsInteger(x.type)) {
    x = Convert(x, Type::kF64);
    x = IsSigned(to) ? Append({Opcode::kSaturateSigned, to, x.id, x.id, x.id}, Type::kS64)
                     : Append({Opcode::kSaturateUnsigned, to, x.id, x.id, x.id}, Type::kU64);
  }
  if (const Type wide = WideType(to); wide != WideType(x.type)) {
    x = Cast(wide == Type::kS32   ? Opcode::kToS32
             : wide == Type::kS64 ? Opcode::kToS64
                                  : Opcode::kToU64,
             x, wide);
  }
  return fits ? Term{x.id, to} : Narrow(x, to);
}

Term CodeBuilder::ToFloat(Term x, Type to) {
  if (to == Type::kF64) return Cast(Opcode::kToF64, x, to);
  if (WideType(x.type) != Type::kF32) {
    const bool rounds_twice = to != Type::kF32 && SizeOf(x.type) > 2;
    x = rounds_twice ? Cast(Opcode::kToOddF32, Convert(x, Type::kF64), Type::kF32)
                     : Cast(Opcode::kToF32, x, Type::kF32);
  }
  return Narrow(x, to);
}

Term CodeBuilder::Convert(Term x, Type to) {
  if (x.type == to) return x;
  if (IsComplex(x.type)) {
    return IsComplex(to) ? Narrow(x, to) : Convert(Cast(Opcode::kRealPart, x, Type::kF64), to);
  }
  if (IsComplex(to)) return Cast(Opcode::kToC128, Convert(x, ToReal(to)), to);
  return IsInteger(to) ? ToInteger(x, to) : ToFloat(x, to);
}

Term CodeBuilder::Apply(Opcode opcode, Term x, Term y) {
  const Type result = kernels::cpu::tensors::Describe(opcode, x.type).result;
  const Term value = Append({opcode, x.type, x.id, y.id, x.id}, result);
  if (result != WideType(x.type)) return value;
  const bool picks = opcode == Opcode::kMin || opcode == Opcode::kMax;
  return picks ? Term{value.id, x.type} : Narrow(value, x.type);
}

Term CodeBuilder::Select(Term flag, Term x, Term y) {
  return Append({Opcode::kSelect, x.type, x.id, y.id, flag.id}, x.type);
}

Code CodeBuilder::Finish(Term result) const {
  Code code;
  code.inputs = inputs_;
  code.length = steps_.size();
  code.result_type = result.type;
  code.widest = widest_;
  std::ranges::copy(constants_, code.constants);
  // The store narrows too.
  if (code.length > 0 && result.id == kFirstStep + code.length - 1 &&
      IsNarrowing(steps_.back().opcode) && narrowed_to_ == result.type) {
    result.id = steps_[--code.length].x;
  }

  int16_t last_use[kFirstStep + Code::kMaxInstructions] = {};
  for (int i = 0; i < code.length; ++i) {
    const Step& step = steps_[i];
    last_use[kFirstStep + i] = i;
    if (step.opcode != Opcode::kConstant)
      last_use[step.x] = last_use[step.y] = last_use[step.flag] = i;
  }
  last_use[result.id] = code.length;

  // Inputs keep their registers, since a uniform one is loaded only once.
  uint8_t place[kFirstStep + Code::kMaxInstructions];
  for (int input = 0; input < inputs_; ++input) place[input] = input;
  uint64_t taken = (uint64_t{1} << inputs_) - 1;
  for (int i = 0; i < code.length; ++i) {
    const Step& step = steps_[i];
    const auto release = [&](int id) {
      if (id >= kFirstStep && last_use[id] == i) taken &= ~(uint64_t{1} << place[id]);
    };
    const uint8_t target = place[kFirstStep + i] = std::countr_one(taken);
    taken |= uint64_t{1} << target;
    if (step.opcode == Opcode::kConstant) {
      code.instructions[i] = {step.opcode, step.type, target, static_cast<uint8_t>(step.x), 0, 0};
    } else {
      code.instructions[i] = {step.opcode,   step.type,     target,
                              place[step.x], place[step.y], place[step.flag]};
      code.may_fault |=
          kernels::cpu::tensors::Describe(step.opcode, OperandType(code.instructions[i])).may_fault;
      for (const int id : {step.x, step.y, step.flag}) release(id);
    }
    release(kFirstStep + i);
  }
  code.result = place[result.id];
  return code;
}

}  // namespace ropewalk::tensor
