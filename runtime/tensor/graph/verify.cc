#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "runtime/tensor/graph/module_ops.h"
#include "runtime/tensor/graph/passes.h"

namespace ropewalk::tensor::graph {
namespace {

struct Size {
  int64_t ops = 0;
  int64_t items = 0;
};

// Builds one function. Calls are checked against what their functions declare.
class FunctionVerifier {
 public:
  FunctionVerifier(const SourceModule& module, int num_replicas, Size& size)
      : module_(module), num_replicas_(num_replicas), size_(size) {}

  StatusOr<Function> Run(const SourceFunction& source) && {
    function_.name = source.name;
    function_.is_public = source.name == "main";
    function_.values = source.arguments;
    function_.argument_count = static_cast<int>(source.arguments.size());
    for (size_t at = 0; at < source.ops.size(); ++at) {
      if (const Status status = AddOp(source.ops[at]); !status.ok()) {
        return WithContext(status, fmt::format("{}, op {}", source.name, at));
      }
    }
    RW_RETURN_IF_ERROR(WithContext(AddResults(source), source.name));
    return std::move(function_);
  }

 private:
  Status AddOp(const SourceOp& op) {
    std::vector<ValueId> inputs;
    for (const Operand& operand : op.inputs) {
      RW_ASSIGN_OR_RETURN(inputs.emplace_back(), Resolve(operand));
    }
    RW_ASSIGN_OR_RETURN(CheckedOp checked, CheckOp(op.name, function_.SpecsOf(inputs), op.options,
                                                   module_.functions, num_replicas_));
    checked.node.inputs = std::move(inputs);
    results_by_op_.push_back(function_.Add(std::move(checked.node), checked.results));
    return Count(function_.nodes.back());
  }

  Status AddResults(const SourceFunction& source) {
    if (source.results.size() != source.result_specs.size()) {
      return InvalidArgument("it declares {} results, but returns {}", source.result_specs.size(),
                             source.results.size());
    }
    for (size_t i = 0; i < source.results.size(); ++i) {
      RW_ASSIGN_OR_RETURN(const ValueId id, Resolve(source.results[i]));
      if (function_.values[id] != source.result_specs[i]) {
        return InvalidArgument("result {} is declared as {}, but is {}", i,
                               ToString(source.result_specs[i]), ToString(function_.values[id]));
      }
      function_.results.push_back(id);
    }
    return OkStatus();
  }

  StatusOr<ValueId> Resolve(const Operand& operand) {
    const int index = operand.index;
    switch (operand.kind) {
      case Operand::Kind::kArgument:
        if (index >= 0 && index < function_.argument_count) return index;
        return InvalidArgument("there is no argument {}; the function has {}", index,
                               function_.argument_count);
      case Operand::Kind::kResult:
        if (operand.op < 0 || operand.op >= std::ssize(results_by_op_)) {
          return InvalidArgument("op {} is not an earlier op", operand.op);
        }
        if (index >= 0 && index < std::ssize(results_by_op_[operand.op])) {
          return results_by_op_[operand.op][index];
        }
        return InvalidArgument("op {} has no result {}; it gives {}", operand.op, index,
                               results_by_op_[operand.op].size());
      case Operand::Kind::kLiteral:
        return AddLeaf({.kind = Kind::kLiteral, .literal = operand.literal},
                       operand.literal.spec());
      case Operand::Kind::kBound:
        break;
    }
    if (index < 0 || index >= std::ssize(module_.bound)) {
      return InvalidArgument("there is no bound tensor {}", index);
    }
    if (!bound_.contains(index)) {
      RW_ASSIGN_OR_RETURN(bound_[index],
                          AddLeaf({.kind = Kind::kBound, .bound = index}, module_.bound[index]));
    }
    return bound_[index];
  }

  StatusOr<ValueId> AddLeaf(Node node, const Spec& spec) {
    const ValueId id = function_.Add(std::move(node), spec);
    RW_RETURN_IF_ERROR(Count(function_.nodes.back()));
    return id;
  }

  Status Count(const Node& node) {
    if (++size_.ops > kMaxOps) return InvalidArgument("the module has over {} ops", kMaxOps);
    size_.items += ItemCount(node);
    if (size_.items <= kMaxItems) return OkStatus();
    return InvalidArgument("the module has over {} inputs, results and option values", kMaxItems);
  }

  const SourceModule& module_;
  const int num_replicas_;
  Size& size_;
  Function function_;
  std::vector<std::vector<ValueId>> results_by_op_;
  std::map<int, ValueId> bound_;
};

// Puts each function after those that it names.
class CallOrder {
 public:
  explicit CallOrder(std::map<std::string, Function> functions) : left_(std::move(functions)) {}

  StatusOr<std::vector<Function>> Run() && {
    while (!left_.empty()) RW_RETURN_IF_ERROR(Visit(std::string(left_.begin()->first)));
    return std::move(ordered_);
  }

 private:
  Status Visit(const std::string& name) {
    if (depths_.contains(name)) return OkStatus();
    if (std::ranges::find(path_, name) != path_.end()) {
      std::string cycle;
      for (auto at = std::ranges::find(path_, name); at != path_.end(); ++at) cycle += *at + " -> ";
      return InvalidArgument("recursion is not allowed: {}{}", cycle, name);
    }
    if (std::ssize(path_) > kMaxCallDepth) return TooDeep(path_.front());
    path_.push_back(name);
    int depth = 0;
    for (const Node& node : left_.at(name).nodes) {
      if (node.callee.empty()) continue;
      RW_RETURN_IF_ERROR(Visit(node.callee));
      depth = std::max(depth, depths_.at(node.callee) + 1);
    }
    if (depth > kMaxCallDepth) return TooDeep(name);
    path_.pop_back();
    depths_[name] = depth;
    ordered_.push_back(std::move(left_.extract(name).mapped()));
    return OkStatus();
  }

  static Status TooDeep(const std::string& name) {
    return InvalidArgument("calls from {} nest more than {} deep", name, kMaxCallDepth);
  }

  std::map<std::string, Function> left_;
  std::map<std::string, int> depths_;
  std::vector<std::string> path_;
  std::vector<Function> ordered_;
};

}  // namespace

Status CheckName(std::string_view what, std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
  };
  if (!name.empty() && name.size() <= kMaxNameBytes && std::ranges::all_of(name, allowed)) {
    return OkStatus();
  }
  return InvalidArgument("{} is named {}, but a name has 1 to {} letters, digits, '_', '.' or '-'",
                         what, ToString(Value(std::string(name.substr(0, 80)))), kMaxNameBytes);
}

Status CheckDeclarations(std::span<const SourceFunction> functions) {
  if (functions.size() > kMaxFunctions) {
    return InvalidArgument("there are {} functions, but the limit is {}", functions.size(),
                           kMaxFunctions);
  }
  std::set<std::string_view> names;
  for (const SourceFunction& function : functions) {
    RW_RETURN_IF_ERROR(CheckName("a function", function.name));
    if (!names.insert(function.name).second) {
      return InvalidArgument("two functions are named {}", function.name);
    }
    for (const auto* specs : {&function.arguments, &function.result_specs}) {
      if (specs->size() > kMaxArguments) {
        return InvalidArgument("{} has over {} arguments or results", function.name, kMaxArguments);
      }
      for (const Spec& spec : *specs)
        RW_RETURN_IF_ERROR(WithContext(Validate(spec), function.name));
    }
  }
  return OkStatus();
}

StatusOr<Module> Verify(const SourceModule& source, int num_replicas) {
  RW_RETURN_IF_ERROR(CheckDeclarations(source.functions));
  for (const Spec& spec : source.bound) RW_RETURN_IF_ERROR(Validate(spec));
  Size size;
  std::map<std::string, Function> functions;
  for (const SourceFunction& function : source.functions) {
    RW_ASSIGN_OR_RETURN(functions[function.name],
                        FunctionVerifier(source, num_replicas, size).Run(function));
  }
  RW_ASSIGN_OR_RETURN(std::vector<Function> ordered, CallOrder(std::move(functions)).Run());
  return Module{std::move(ordered), source.bound};
}

}  // namespace ropewalk::tensor::graph
