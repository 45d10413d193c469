#include <algorithm>

#include "runtime/graph/passes.h"

namespace ropewalk::graph {

void HoistToLoad(Function& function) {
  std::vector<bool> is_fixed(function.values.size());
  // As a double, since many sizes together may pass any integer.
  const auto bytes = [&](const std::vector<ValueId>& ids) {
    double total = 0;
    for (const ValueId id : ids) total += static_cast<double>(function.values[id].bytes());
    return total;
  };
  for (Node& node : function.nodes) {
    const bool is_given = node.kind == Kind::kLiteral || node.kind == Kind::kBound;
    const bool is_pure =
        (node.kind == Kind::kOp && node.callee.empty()) || node.kind == Kind::kShard;
    node.at_load =
        is_given || (is_pure && bytes(node.outputs) <= bytes(node.inputs) &&
                     std::ranges::all_of(node.inputs, [&](ValueId id) { return is_fixed[id]; }));
    for (const ValueId output : node.outputs) is_fixed[output] = node.at_load;
  }
}

}  // namespace ropewalk::graph
