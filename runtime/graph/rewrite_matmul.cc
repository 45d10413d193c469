#include <utility>

#include "runtime/graph/module_ops.h"
#include "runtime/graph/passes.h"
#include "runtime/graph/split_rules.h"

namespace ropewalk::graph {
namespace {

using tensor::Ints;
using tensor::Type;

// An integer dot wraps at its own width, so it is not the same product.
bool IsFloatBatchMatmul(const Node& node, const Function& function) {
  if (!node.Is("dot")) return false;
  const Spec& a = function.values[node.inputs[0]];
  const Spec& b = function.values[node.inputs[1]];
  if (a.type != b.type || !IsFloat(a.type) || a.type == Type::kF64) return false;
  if (a.rank() != 3 || b.rank() != 3) return false;
  const auto [left, right] = AxesOfDot(a, b, node.options);
  return left.batch == Ints{0} && right.batch == Ints{0} && left.contracted == Ints{2} &&
         right.contracted == Ints{1};
}

}  // namespace

Status RewriteMatmul(Function& function) {
  for (Node& node : std::exchange(function.nodes, {})) {
    const bool is_dot = IsFloatBatchMatmul(node, function);
    if (node.kind != Kind::kBatchMatmul && !is_dot) {
      function.nodes.push_back(std::move(node));
      continue;
    }
    RW_ASSIGN_OR_RETURN(
        std::vector<Stage> stages,
        LowerBatchMatmul(function.SpecsOf(node.inputs), is_dot ? Options() : node.options));
    std::vector<ValueId> inputs = node.inputs;
    for (Stage& stage : stages) {
      inputs = {function.Add(
          {.op = stage.op, .inputs = inputs, .options = std::move(stage.options)}, stage.result)};
    }
    function.nodes.back().outputs = node.outputs;
  }
  return OkStatus();
}

}  // namespace ropewalk::graph
