#include "runtime/tensor/heavy/collectives.h"

#include <set>

#include "kernels/tensor/gpu.h"

namespace ropewalk::tensor {

StatusOr<std::vector<Tensor>> CollectOnGpus(Collective kind, std::span<const Tensor> inputs) {
  std::set<int> gpus;
  for (const Tensor& input : inputs) {
    if (input.device().gpu() != nullptr) gpus.insert(input.device().index());
  }
  if (gpus.size() != inputs.size() || gpus.size() < 2 || inputs[0].bytes() == 0) {
    return Unavailable("NCCL needs some bytes on each of two or more GPUs");
  }
  Spec spec = inputs[0].spec();
  if (kind == Collective::kGather) spec.shape.insert(spec.shape.begin(), std::ssize(inputs));
  std::vector<Tensor> results;
  std::vector<HeavyKernels::Member> members;
  for (const Tensor& input : inputs) {
    if (input.spec() != inputs[0].spec()) {
      return InvalidArgument("a collective was given both {} and {}", ToString(inputs[0].spec()),
                             ToString(input.spec()));
    }
    RW_ASSIGN_OR_RETURN(results.emplace_back(), Tensor::Allocate(input.device(), spec));
    members.push_back({&input.device().gpu()->heavy(), input.data(), results.back().data()});
  }
  RW_RETURN_IF_ERROR(members[0].gpu->Collect(kind, spec.type, inputs[0].elements(), members));
  // Waiting keeps any rank from freeing memory, which stalls its GPU, while another has yet to
  // start.
  for (const Tensor& input : inputs) RW_RETURN_IF_ERROR(input.device().Wait());
  return results;
}

}  // namespace ropewalk::tensor
