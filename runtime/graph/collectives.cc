#include "runtime/graph/collectives.h"

#include <vector>

#include "runtime/graph/module_ops.h"
#include "runtime/tensor/movement.h"

namespace ropewalk::graph {
namespace {

Status CopyFirstToRest(std::span<const Tensor> outputs) {
  for (const Tensor& output : outputs.subspan(1)) RW_RETURN_IF_ERROR(outputs[0].CopyTo(output));
  return OkStatus();
}

}  // namespace

Status AllReduce(const tensor::Context& context, const Options& options,
                 std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  if (outputs[0].elements() == 0) return OkStatus();
  RW_ASSIGN_OR_RETURN(const tensor::Op* op, ReductionOf(options));
  // In the devices' order and on one of them, so that all get the same bits.
  const tensor::Context first = context.On(outputs[0].device());
  RW_RETURN_IF_ERROR(inputs[0].CopyTo(outputs[0]));
  for (const Tensor& input : inputs.subspan(1)) {
    RW_ASSIGN_OR_RETURN(const Tensor local, input.To(first.device()));
    RW_RETURN_IF_ERROR(
        Evaluate(first, *op, tensor::Tensors{outputs[0], local}, {}, outputs.first(1)));
  }
  return CopyFirstToRest(outputs);
}

Status AllGather(const tensor::Context& context, const Options& options,
                 std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  if (outputs[0].elements() == 0) return OkStatus();
  const tensor::Context first = context.On(outputs[0].device());
  tensor::Tensors parts;
  for (const Tensor& input : inputs) {
    RW_ASSIGN_OR_RETURN(const Tensor local, input.To(first.device()));
    parts.push_back(local.rank() == 0 ? local.Reshaped({1}) : local);
  }
  RW_RETURN_IF_ERROR(Evaluate(first, KnownOp("concatenate"), parts, options, outputs.first(1)));
  return CopyFirstToRest(outputs);
}

}  // namespace ropewalk::graph
