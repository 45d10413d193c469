#include "runtime/tensor/launch.h"

#include <algorithm>

namespace ropewalk::tensor {
namespace {

constexpr int kOutput = ElementwiseKernel::kOutput;
// A launch does so many folds at most, so that a long reduction can be stopped.
constexpr int64_t kFoldsPerLaunch = 256;

// About the CPU's cycles.
double Cost(const Instruction& step) {
  using enum Opcode;
  const Opcode opcode = step.opcode;
  const bool calls = opcode < kAdd || opcode == kAtan2 || opcode == kPow || opcode == kQuotient ||
                     opcode == kRemainder;
  if (IsComplex(step.type)) return calls ? 120 : 6;
  const bool vectorized = opcode == kExp || opcode == kLog || opcode == kTanh ||
                          opcode == kSigmoid || opcode == kSqrt || opcode == kRsqrt ||
                          opcode == kSin || opcode == kCos || opcode == kErf;
  if (opcode == kAbs || opcode == kNegate) return 0.3;
  return !calls ? 0.3 : vectorized && WideType(step.type) == Type::kF32 ? 1.5 : 18;
}

double ItemCost(const ElementwiseKernel& kernel) {
  double cost = 0.6;
  for (int i = 0; i < kernel.code.inputs; ++i) {
    const int64_t stride = kernel.walk.InnerStride(i);
    cost += stride == 0 ? 0.06 : stride == 1 ? 0.6 : 6;
  }
  for (int i = 0; i < kernel.code.length; ++i) cost += Cost(kernel.code.instructions[i]);
  return cost;
}

Status Explain(const Fault& fault) {
  if (fault.cause == 0) return OkStatus();
  switch (static_cast<Opcode>(fault.cause - 1)) {
    case Opcode::kQuotient:
      return InvalidArgument("an integer quotient by zero");
    case Opcode::kRemainder:
      return InvalidArgument("an integer remainder by zero");
    case Opcode::kPow:
      return InvalidArgument("an integer to the negative power {}", fault.value);
    default:
      return InvalidArgument("a negative shift, by {}", fault.value);
  }
}

Status LaunchFolds(const Context& context, ElementwiseKernel& kernel) {
  const int64_t folds = kernel.folds.count();
  const double cost = ItemCost(kernel);
  for (kernel.first_fold = 0; kernel.first_fold < folds; kernel.first_fold = kernel.end_fold) {
    if (kernel.first_fold > 0) {
      RW_RETURN_IF_ERROR(context.device().Wait());
      RW_RETURN_IF_ERROR(context.Check());
    }
    kernel.end_fold = std::min(folds, kernel.first_fold + kFoldsPerLaunch);
    RW_RETURN_IF_ERROR(
        context.Run(kernel, kernel.walk.count(),
                    cost * static_cast<double>(kernel.end_fold - kernel.first_fold)));
  }
  return OkStatus();
}

}  // namespace

StatusOr<Fault> CatchFault(const Context& context, absl::FunctionRef<Status(Fault*)> launch) {
  Fault fault;
  kernels::Device& device = context.device();
  if (!device.is_gpu()) {
    RW_RETURN_IF_ERROR(launch(&fault));
    return fault;
  }
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(&fault, 1));
  RW_ASSIGN_OR_RETURN(const Buffer buffer, device.AllocateBrief(sizeof(Fault)));
  RW_RETURN_IF_ERROR(device.Upload(bytes, buffer.get()));
  RW_RETURN_IF_ERROR(launch(reinterpret_cast<Fault*>(buffer.get())));
  RW_RETURN_IF_ERROR(device.Download(buffer.get(), bytes));
  return fault;
}

Operand Broadcasted(const Tensor& tensor, int rank) {
  Operand operand = {&tensor, Ints(rank, 0)};
  int64_t stride = 1;
  for (int axis = tensor.rank() - 1; axis >= 0; stride *= tensor.shape()[axis--]) {
    if (tensor.shape()[axis] != 1) operand.strides[rank - tensor.rank() + axis] = stride;
  }
  return operand;
}

Status RunCode(const Context& context, const Code& code, std::span<const int64_t> shape,
               std::span<const Operand> inputs, const Operand& output,
               std::span<const int64_t> fold_shape) {
  if (ElementCount(shape) == 0 || ElementCount(fold_shape) == 0) return OkStatus();
  ElementwiseKernel kernel = {.code = code};
  const auto bind = [&](int index, const Operand& operand) {
    const Tensor* tensor = operand.tensor;
    kernel.operands[index] = {tensor != nullptr ? tensor->data() : nullptr, operand.offset};
    kernel.types[index] = tensor != nullptr ? tensor->type() : Type::kS64;
  };
  for (size_t i = 0; i < inputs.size(); ++i) bind(i, inputs[i]);
  bind(kOutput, output);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t steps[kOutput + 1] = {};
    for (size_t i = 0; i < inputs.size(); ++i) steps[i] = inputs[i].strides[axis];
    steps[kOutput] = output.strides[axis];
    kernel.walk.AddAxis(shape[axis], steps);
  }
  for (size_t axis = 0; axis < fold_shape.size(); ++axis) {
    int64_t steps[ElementwiseKernel::kFoldedInputs] = {};
    for (size_t i = 0; i < std::min(inputs.size(), std::size(steps)); ++i) {
      if (!inputs[i].fold_strides.empty()) steps[i] = inputs[i].fold_strides[axis];
    }
    kernel.folds.AddAxis(fold_shape[axis], steps);
  }
  if (!code.may_fault) return LaunchFolds(context, kernel);
  RW_ASSIGN_OR_RETURN(const Fault fault, CatchFault(context, [&](Fault* place) {
                        kernel.fault = place;
                        return LaunchFolds(context, kernel);
                      }));
  return Explain(fault);
}

Status RunCode(const Context& context, const Code& code, std::span<const Tensor> inputs,
               const Tensor& output) {
  absl::InlinedVector<Operand, Code::kMaxInputs> operands;
  for (const Tensor& input : inputs) operands.push_back(Broadcasted(input, output.rank()));
  return RunCode(context, code, output.shape(), operands, Broadcasted(output, output.rank()));
}

}  // namespace ropewalk::tensor
