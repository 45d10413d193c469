#include <algorithm>
#include <set>

#include "runtime/tensor/graph/passes.h"

namespace ropewalk::tensor::graph {
namespace {

// How many times its weights' size an executable may keep, so that runs have less to do.
constexpr double kMaxGrowth = 2;

bool IsGiven(const Node& node) { return node.kind == Kind::kLiteral || node.kind == Kind::kBound; }

// As a double, since many sizes together may pass any integer.
template <typename Ids>
double Bytes(const Function& function, const Ids& ids) {
  double total = 0;
  for (const ValueId id : ids) total += static_cast<double>(function.values[id].bytes());
  return total;
}

// Returns whether what must then be kept is within bounds.
bool Mark(Function& function, bool takes_ops) {
  std::vector<bool> is_fixed(function.values.size());
  const auto fixed = [&](ValueId id) -> bool { return is_fixed[id]; };
  std::vector<ValueId> given;
  std::set<ValueId> kept(function.results.begin(), function.results.end());
  for (Node& node : function.nodes) {
    const bool is_op = node.kind == Kind::kOp && node.callee.empty();
    const bool qualifies = (node.kind == Kind::kShard || (takes_ops && is_op)) &&
                           std::ranges::all_of(node.inputs, fixed) &&
                           Bytes(function, node.outputs) <= Bytes(function, node.inputs);
    node.at_load = IsGiven(node) || qualifies;
    for (const ValueId output : node.outputs) is_fixed[output] = node.at_load;
    if (IsGiven(node)) given.push_back(node.outputs[0]);
    if (!node.at_load) kept.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(kept, [&](ValueId id) { return !fixed(id); });
  return Bytes(function, kept) <= kMaxGrowth * Bytes(function, given);
}

}  // namespace

void HoistToLoad(Function& function) {
  if (!Mark(function, true)) Mark(function, false);
}

}  // namespace ropewalk::tensor::graph
