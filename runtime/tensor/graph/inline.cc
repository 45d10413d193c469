#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "runtime/tensor/graph/passes.h"

namespace ropewalk::tensor::graph {
namespace {

using FunctionsByName = std::map<std::string_view, const Function*>;

// Stops just past the limits, since a few lines can ask for more than any integer holds.
struct InlinedSize {
  int64_t ops = 0;
  int64_t items = 0;

  void Add(const InlinedSize& other) {
    ops = std::min(ops + other.ops, kMaxOps + 1);
    items = std::min(items + other.items, kMaxItems + 1);
  }
};

Status CheckGrowth(const Module& module, const std::set<std::string_view>& kept) {
  std::map<std::string_view, InlinedSize> sizes;
  InlinedSize total;
  for (const Function& function : module.functions) {
    InlinedSize& size = sizes[function.name];
    for (const Node& node : function.nodes) {
      size.Add({1, ItemCount(node)});
      if (node.kind == Kind::kCall) size.Add(sizes.at(node.callee));
    }
    if (kept.contains(function.name)) total.Add(size);
  }
  if (total.ops > kMaxOps) {
    return InvalidArgument("with its calls inlined, the module has over {} ops", kMaxOps);
  }
  if (total.items <= kMaxItems) return OkStatus();
  return InvalidArgument(
      "with its calls inlined, the module has over {} inputs, results and option values",
      kMaxItems);
}

// Appends the body of `from` to `to`, and returns its results there.
std::vector<ValueId> Splice(const Function& from, std::vector<ValueId> arguments,
                            const FunctionsByName& functions, Function& to) {
  std::vector<ValueId> moved = std::move(arguments);
  moved.resize(from.values.size());
  const auto translate = [&](std::vector<ValueId> ids) {
    for (ValueId& id : ids) id = moved[id];
    return ids;
  };
  for (const Node& node : from.nodes) {
    Node copy = node;
    copy.inputs = translate(node.inputs);
    const std::vector<ValueId> outputs =
        node.kind == Kind::kCall ? Splice(*functions.at(node.callee), copy.inputs, functions, to)
                                 : to.Add(std::move(copy), from.SpecsOf(node.outputs));
    for (size_t i = 0; i < outputs.size(); ++i) moved[node.outputs[i]] = outputs[i];
  }
  return translate(from.results);
}

}  // namespace

Status Inline(Module& module) {
  FunctionsByName functions;
  std::set<std::string_view> kept;
  for (const Function& function : module.functions) {
    functions[function.name] = &function;
    if (function.is_public) kept.insert(function.name);
    for (const Node& node : function.nodes) {
      if (node.kind != Kind::kCall && !node.callee.empty()) kept.insert(node.callee);
    }
  }
  RW_RETURN_IF_ERROR(CheckGrowth(module, kept));

  std::vector<Function> inlined;
  for (const Function& function : module.functions) {
    if (!kept.contains(function.name)) continue;
    Function& flat = inlined.emplace_back(function.Header());
    std::vector<ValueId> arguments(function.argument_count);
    std::iota(arguments.begin(), arguments.end(), 0);
    flat.results = Splice(function, std::move(arguments), functions, flat);
  }
  module.functions = std::move(inlined);
  return OkStatus();
}

}  // namespace ropewalk::tensor::graph
