// Chains of elementwise ops that run in one pass, and the functions that ops take as options.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "kernels/ops/tensor/code.h"
#include "runtime/tensor/op.h"

namespace ropewalk::tensor {

inline constexpr int kMaxProgramInputs = 8;
inline constexpr int kMaxProgramSteps = 32;

// Values are numbered: the program's inputs, then each step's result.
struct ProgramStep {
  const Op* op = nullptr;  // kElementwise
  std::vector<int> operands;
  Options options;
};

// It gives the bits, and the errors, of its ops run one by one. Immutable, and cheap to copy.
class Program {
 public:
  // The result is the last step's, or the first input if there are no steps. Only types are checked
  // here, and a `shape` option is ignored: the steps should each have passed Infer.
  static StatusOr<Program> Compile(std::span<const Type> inputs,
                                   std::span<const ProgramStep> steps);

  Type result_type() const;
  // Inputs are broadcast to the output's shape. The output may be an input of the same spec.
  Status Run(const Context& context, std::span<const Tensor> inputs, const Tensor& output) const;

  const Code& code() const { return *code_; }

 private:
  std::shared_ptr<const Code> code_;
};

// The `function` option of map, reduce and window_reduce. Thread-safe.
class Function {
 public:
  virtual ~Function() = default;

  virtual std::string_view name() const = 0;
  virtual std::span<const Spec> arguments() const = 0;
  virtual std::span<const Spec> results() const = 0;

  // The same function as a Program whose inputs are its arguments, or null if it is not one.
  virtual const Program* program() const = 0;
  // Used for each element where there is no program. The arguments are on the context's device.
  virtual StatusOr<Tensors> Call(const Context& context,
                                 std::span<const Tensor> arguments) const = 0;
};

}  // namespace ropewalk::tensor
