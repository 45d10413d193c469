#include <utility>

#include "runtime/graph/limits.h"
#include "runtime/graph/passes.h"

namespace ropewalk::graph {

Status FoldConstants(Function& function, const tensor::Context& context) {
  const auto scratch = tensor::Device::MakeCpu(-1, 0, 1, kFoldingScratchBytes);
  std::vector<Tensor> known(function.values.size());
  int64_t folded_bytes = 0;

  // None if the node must stay.
  const auto fold = [&](const Node& node) -> std::optional<Tensor> {
    if (node.kind != Kind::kOp || !node.callee.empty() || node.outputs.size() != 1) return {};
    const int64_t bytes = function.values[node.outputs[0]].bytes();
    if (bytes > kMaxFoldedValueBytes || folded_bytes + bytes > kMaxFoldedBytes) return {};
    tensor::Tensors inputs;
    for (const ValueId input : node.inputs) {
      if (!known[input]) return {};
      inputs.push_back(known[input]);
    }
    folded_bytes += bytes;
    const auto results = tensor::Apply(context.On(*scratch), *node.op, inputs, node.options);
    if (!results.ok()) return {};
    const StatusOr<Tensor> literal = results->front().To(HostDevice());
    if (!literal.ok()) return {};
    return *literal;
  };

  for (Node& node : function.nodes) {
    RW_RETURN_IF_ERROR(context.Check());
    // A fused chain makes a constant's elements as it goes, which beats reading them.
    if (node.Is("constant") && function.values[node.outputs[0]].elements() > 1) {
      if (const auto result = fold(node)) known[node.outputs[0]] = *result;
      continue;
    }
    if (const auto result = fold(node)) {
      node = {.kind = Kind::kLiteral, .outputs = node.outputs, .literal = *result};
    }
    if (node.kind == Kind::kLiteral) known[node.outputs[0]] = node.literal;
  }
  return context.Check();
}

}  // namespace ropewalk::graph
