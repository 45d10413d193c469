// Writes code for the register machine from typed values.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstring>

#include "kernels/ops/tensor/code.h"

namespace ropewalk::tensor {

// A value in the code. It is always one that its type can hold.
struct Term {
  int id = 0;
  Type type = Type::kU8;
};

// The caller keeps within Code's limits.
class CodeBuilder {
 public:
  // Inputs come before all else.
  Term Input(Type type);

  // `value` is of the C++ type that stands for the wide type.
  template <typename T>
  Term Constant(Type wide, const T& value) {
    Slot slot = {};
    std::memcpy(&slot, &value, sizeof(value));
    constants_.push_back(slot);
    return Append({Opcode::kConstant, wide, static_cast<int>(constants_.size()) - 1}, wide);
  }

  // As as_type.
  Term Convert(Term x, Type to);

  // x and y have one type, which the functor takes.
  Term Apply(Opcode opcode, Term x) { return Apply(opcode, x, x); }
  Term Apply(Opcode opcode, Term x, Term y);
  // `flag` is a u8.
  Term Select(Term flag, Term x, Term y);

  // Gives the values registers.
  Code Finish(Term result) const;

 private:
  struct Step {
    Opcode opcode;
    Type type;
    int x = 0, y = 0, flag = 0;
  };

  Term Append(const Step& step, Type result);
  Term Cast(Opcode opcode, Term x, Type to) {
    return Append({opcode, x.type, x.id, x.id, x.id}, to);
  }
  Term Narrow(Term x, Type to);
  Term ToInteger(Term x, Type to);
  Term ToFloat(Term x, Type to);

  int inputs_ = 0;
  Type widest_ = Type::kS32;
  Type narrowed_to_ = Type::kS32;  // by the latest narrowing step
  absl::InlinedVector<Step, 12> steps_;
  absl::InlinedVector<Slot, 2> constants_;
};

}  // namespace ropewalk::tensor
