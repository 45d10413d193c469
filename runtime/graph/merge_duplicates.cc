#include <fmt/format.h>

#include <numeric>
#include <string>
#include <unordered_map>
#include <utility>

#include "runtime/graph/passes.h"

namespace ropewalk::graph {
namespace {

// Longer literals are told apart by their address, which inlining keeps.
constexpr int64_t kComparedBytes = 64;

std::string Identity(const Node& node) {
  std::string text = fmt::format("{}({}) {} {}", node.name(), fmt::join(node.inputs, ","),
                                 node.callee, node.bound);
  for (const auto& [name, value] : node.options)
    text += fmt::format(" {}={}", name, ToString(value));
  const Tensor& literal = node.literal;
  if (!literal) return text;
  text += ToString(literal.spec());
  if (literal.bytes() > kComparedBytes) return text + fmt::format("{}", fmt::ptr(literal.data()));
  return text.append(literal.data<char>(), literal.bytes());
}

}  // namespace

void MergeDuplicates(Function& function) {
  std::vector<ValueId> first(function.values.size());
  std::iota(first.begin(), first.end(), 0);
  std::unordered_map<std::string, std::vector<ValueId>> seen;
  for (Node& node : std::exchange(function.nodes, {})) {
    for (ValueId& input : node.inputs) input = first[input];
    const auto [same, is_new] = seen.try_emplace(Identity(node), node.outputs);
    for (size_t i = 0; i < node.outputs.size(); ++i) first[node.outputs[i]] = same->second[i];
    if (is_new) function.nodes.push_back(std::move(node));
  }
  for (ValueId& result : function.results) result = first[result];
}

}  // namespace ropewalk::graph
