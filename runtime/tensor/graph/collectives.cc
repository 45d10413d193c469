#include <set>
#include <vector>

#include "runtime/tensor/graph/executable.h"
#include "runtime/tensor/graph/module_ops.h"
#include "runtime/tensor/movement.h"

namespace ropewalk::tensor::graph {
namespace {

// Each result is on its input's device, and kGather stacks the inputs along a new first axis. It is
// empty where NCCL does not apply, and copies must do.
StatusOr<std::vector<Tensor>> TryNccl(Collective kind, std::span<const Tensor> inputs) {
  std::set<int> gpus;
  for (const Tensor& input : inputs) {
    if (input.device().is_gpu()) gpus.insert(input.device().index());
  }
  std::vector<Tensor> results;
  if (gpus.size() != inputs.size() || gpus.size() < 2 || inputs[0].bytes() == 0) return results;
  Spec spec = inputs[0].spec();
  if (kind == Collective::kGather) spec.shape.insert(spec.shape.begin(), std::ssize(inputs));
  std::vector<kernels::Device::Member> members;
  for (const Tensor& input : inputs) {
    if (input.spec() != inputs[0].spec()) {
      return InvalidArgument("a collective was given both {} and {}", ToString(inputs[0].spec()),
                             ToString(input.spec()));
    }
    RW_ASSIGN_OR_RETURN(results.emplace_back(), Tensor::Allocate(input.device(), spec));
    members.push_back({&input.device(), input.data(), results.back().data()});
  }
  const Status queued = inputs[0].device().Collect(kind, spec.type, inputs[0].elements(), members);
  if (absl::IsUnavailable(queued)) return std::vector<Tensor>();
  RW_RETURN_IF_ERROR(queued);
  // Waiting keeps any rank from freeing memory, which stalls its GPU, while another has yet to
  // start.
  for (const Tensor& input : inputs) RW_RETURN_IF_ERROR(input.device().Wait());
  return results;
}

Collective CollectiveFor(const Op& op) {
  if (op.name == "add") return Collective::kSum;
  if (op.name == "multiply") return Collective::kProduct;
  return op.name == "min" ? Collective::kMin : Collective::kMax;
}

Status CopyFirstToRest(std::span<const Tensor> outputs) {
  for (const Tensor& output : outputs.subspan(1)) RW_RETURN_IF_ERROR(outputs[0].CopyTo(output));
  return OkStatus();
}

}  // namespace

Status AllReduce(const Context& context, const Options& options, std::span<const Tensor> inputs,
                 std::span<const Tensor> outputs) {
  if (outputs[0].elements() == 0) return OkStatus();
  RW_ASSIGN_OR_RETURN(const Op* op, ReductionOf(options));
  RW_ASSIGN_OR_RETURN(const std::vector<Tensor> reduced, TryNccl(CollectiveFor(*op), inputs));
  for (size_t i = 0; i < reduced.size(); ++i) RW_RETURN_IF_ERROR(reduced[i].CopyTo(outputs[i]));
  if (!reduced.empty()) return OkStatus();

  // In the devices' order and on one of them, so that all get the same bits.
  const Context first = context.On(outputs[0].device());
  RW_RETURN_IF_ERROR(inputs[0].CopyTo(outputs[0]));
  for (const Tensor& input : inputs.subspan(1)) {
    RW_ASSIGN_OR_RETURN(const Tensor local, input.To(first.device()));
    RW_RETURN_IF_ERROR(Evaluate(first, *op, Tensors{outputs[0], local}, {}, outputs.first(1)));
  }
  return CopyFirstToRest(outputs);
}

Status AllGather(const Context& context, const Options& options, std::span<const Tensor> inputs,
                 std::span<const Tensor> outputs) {
  if (outputs[0].elements() == 0) return OkStatus();
  RW_ASSIGN_OR_RETURN(const int64_t axis, options.GetInt("axis"));
  const int64_t runs = ElementCount(std::span(inputs[0].shape()).first(axis));
  RW_ASSIGN_OR_RETURN(const std::vector<Tensor> stacked, TryNccl(Collective::kGather, inputs));
  for (size_t i = 0; i < stacked.size(); ++i) {
    const Tensor all = stacked[i].Reshaped({std::ssize(inputs), runs, inputs[0].elements() / runs});
    RW_RETURN_IF_ERROR(PermuteInto(context.On(all.device()), all, Ints{1, 0, 2}, outputs[i]));
  }
  if (!stacked.empty()) return OkStatus();

  const Context first = context.On(outputs[0].device());
  Tensors parts;
  for (const Tensor& input : inputs) {
    RW_ASSIGN_OR_RETURN(const Tensor local, input.To(first.device()));
    parts.push_back(local.rank() == 0 ? local.Reshaped({1}) : local);
  }
  RW_RETURN_IF_ERROR(Evaluate(first, KnownOp("concatenate"), parts, options, outputs.first(1)));
  return CopyFirstToRest(outputs);
}

}  // namespace ropewalk::tensor::graph
