// The small passes that every function goes through.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "runtime/tensor/graph/module_ops.h"
#include "runtime/tensor/graph/passes.h"
#include "runtime/tensor/graph/split_rules.h"

namespace ropewalk::tensor::graph {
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

Status FoldConstants(Function& function, const Context& context) {
  const auto scratch = devices::MakeCpuDevice(1, kFoldingScratchBytes);
  std::vector<Tensor> known(function.values.size());
  int64_t folded_bytes = 0;

  // None if the node must stay.
  const auto fold = [&](const Node& node) -> std::optional<Tensor> {
    if (node.kind != Kind::kOp || !node.callee.empty() || node.outputs.size() != 1) return {};
    const int64_t bytes = function.values[node.outputs[0]].bytes();
    if (bytes > kMaxFoldedValueBytes || folded_bytes + bytes > kMaxFoldedBytes) return {};
    Tensors inputs;
    for (const ValueId input : node.inputs) {
      if (!known[input]) return {};
      inputs.push_back(known[input]);
    }
    folded_bytes += bytes;
    const auto results = Apply(context.On(*scratch), *node.op, inputs, node.options);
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

Status Simplify(Module& module, const Context& context) {
  RemoveDeadCode(module);
  RW_RETURN_IF_ERROR(Inline(module));
  for (Function& function : module.functions) {
    MergeDuplicates(function);
    RW_RETURN_IF_ERROR(RewriteMatmul(function));
    RW_RETURN_IF_ERROR(FoldConstants(function, context));
  }
  RemoveDeadCode(module);
  return OkStatus();
}

}  // namespace ropewalk::tensor::graph
