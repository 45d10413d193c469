#include "runtime/tensor/function.h"

#include "runtime/tensor/code_builder.h"
#include "runtime/tensor/launch.h"

namespace ropewalk::tensor {

// No step takes more than 8 instructions or one constant, or has 8 values of its own alive.
static_assert(kMaxProgramInputs <= Code::kMaxInputs && kMaxProgramSteps <= Code::kMaxConstants &&
              8 * kMaxProgramSteps <= Code::kMaxInstructions &&
              kMaxProgramInputs + kMaxProgramSteps + 8 <= Code::kRegisters);

StatusOr<Program> Program::Compile(std::span<const Type> inputs,
                                   std::span<const ProgramStep> steps) {
  if (inputs.size() > kMaxProgramInputs || steps.size() > kMaxProgramSteps ||
      inputs.size() + steps.size() == 0) {
    return InvalidArgument("a program has up to {} inputs and {} steps, but this has {} and {}",
                           kMaxProgramInputs, kMaxProgramSteps, inputs.size(), steps.size());
  }
  CodeBuilder builder;
  std::vector<Term> values;
  for (const Type type : inputs) values.push_back(builder.Input(type));
  for (const ProgramStep& step : steps) {
    const Op& op = *step.op;
    if (!op.Is(kElementwise)) return InvalidArgument("{} is not elementwise", op.name);
    RW_RETURN_IF_ERROR(WithContext(CheckForm(op, step.operands.size(), step.options), op.name));
    std::vector<Term> operands;
    for (const int operand : step.operands) {
      if (operand < 0 || operand >= std::ssize(values)) {
        return InvalidArgument("{} uses value {}, which is not yet defined", op.name, operand);
      }
      operands.push_back(values[operand]);
    }
    const StatusOr<Term> result = op.lower(builder, op, operands, step.options);
    RW_RETURN_IF_ERROR(WithContext(result.status(), op.name));
    values.push_back(*result);
  }
  Program program;
  program.code_ = std::make_shared<Code>(builder.Finish(steps.empty() ? values[0] : values.back()));
  return program;
}

Type Program::result_type() const { return code_->result_type; }

Status Program::Run(const Context& context, std::span<const Tensor> inputs,
                    const Tensor& output) const {
  return RunCode(context, *code_, inputs, output);
}

}  // namespace ropewalk::tensor
