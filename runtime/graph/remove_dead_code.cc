#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "runtime/graph/passes.h"

namespace ropewalk::graph {

void RemoveDeadCode(Function& function) {
  std::vector<bool> needed(function.values.size());
  const auto is_live = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId id) { return needed[id]; });
  };
  for (const ValueId result : function.results) needed[result] = true;
  for (auto node = function.nodes.rbegin(); node != function.nodes.rend(); ++node) {
    if (!is_live(*node)) continue;
    for (const ValueId input : node->inputs) needed[input] = true;
  }
  std::erase_if(function.nodes, [&](const Node& node) { return !is_live(node); });
}

void RemoveDeadCode(Module& module) {
  std::set<std::string> needed;
  for (auto function = module.functions.rbegin(); function != module.functions.rend(); ++function) {
    if (!function->is_public && !needed.contains(function->name)) continue;
    needed.insert(function->name);
    RemoveDeadCode(*function);
    for (const Node& node : function->nodes) needed.insert(node.callee);
  }
  std::erase_if(module.functions, [&](const Function& f) { return !needed.contains(f.name); });
}

}  // namespace ropewalk::graph
