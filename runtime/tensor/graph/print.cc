#include <fmt/format.h>

#include "runtime/tensor/graph/passes.h"

namespace ropewalk::tensor::graph {
namespace {

using Words = std::vector<std::string>;

constexpr int64_t kShownElements = 8;

std::string Join(const Words& words) { return fmt::format("{}", fmt::join(words, ", ")); }

std::string PrintCall(std::string_view name, Words parts, const Options& options) {
  for (const auto& [key, value] : options) parts.push_back(key + "=" + ToString(value));
  return fmt::format("{}({})", name, Join(parts));
}

std::string PrintLiteral(const Tensor& literal) {
  const std::string text = Inspect(literal, kShownElements).value_or("");
  // The spec comes first, and is printed with the node's results.
  return text.substr(std::min(text.size(), ToString(literal.spec()).size() + 1));
}

class FunctionPrinter {
 public:
  FunctionPrinter(const Function& function, const BufferPlan* plan)
      : function_(function), plan_(plan), numbers_(function.values.size()) {
    int next = 0;
    for (; next < function.argument_count; ++next) numbers_[next] = next;
    for (const Node& node : function.nodes) {
      for (const ValueId output : node.outputs) numbers_[output] = next++;
    }
  }

  void AppendTo(std::string& text) const {
    Words arguments;
    for (ValueId id = 0; id < function_.argument_count; ++id) {
      arguments.push_back(fmt::format("%{}: {}", id, ToString(function_.values[id])));
    }
    text += fmt::format("{}func @{}({}) -> ({}) {{\n", function_.is_public ? "" : "private ",
                        function_.name, Join(arguments), Join(Specs(function_.results)));
    if (plan_ != nullptr) text += fmt::format("  // arena: {} bytes\n", plan_->arena_bytes);
    for (const Node& node : function_.nodes) {
      if (text.size() > kMaxTextBytes) return;
      text += fmt::format("  {} = {} : {}{}\n", Join(Names(node.outputs)), Expression(node),
                          Join(Specs(node.outputs)), Note(node));
    }
    text += fmt::format("  return {}\n}}\n", Join(Names(function_.results)));
  }

 private:
  Words Names(const std::vector<ValueId>& ids) const {
    Words names;
    for (const ValueId id : ids) names.push_back(fmt::format("%{}", numbers_[id]));
    return names;
  }

  Words Specs(const std::vector<ValueId>& ids) const {
    Words specs;
    for (const ValueId id : ids) specs.push_back(ToString(function_.values[id]));
    return specs;
  }

  std::string Expression(const Node& node) const {
    if (node.kind == Kind::kLiteral) return fmt::format("literal({})", PrintLiteral(node.literal));
    if (node.kind == Kind::kBound) return fmt::format("bound({})", node.bound);
    Words parts = Names(node.inputs);
    if (node.kind == Kind::kFused) return Steps(*node.fusion, std::move(parts));
    if (!node.callee.empty()) parts.push_back("function=@" + node.callee);
    if (node.across_partitions) parts.emplace_back("across=partitions");
    return PrintCall(node.name(), std::move(parts), node.options);
  }

  static std::string Steps(const Fusion& fusion, Words names) {
    std::string text = "fused {\n";
    for (size_t at = 0; at < fusion.steps.size(); ++at) {
      const ProgramStep& step = fusion.steps[at];
      Words operands;
      for (const int operand : step.operands) operands.push_back(names[operand]);
      Options options = step.options;
      options.Erase("shape");
      names.push_back(fmt::format("${}", at));
      text += fmt::format("    {} = {}\n", names.back(),
                          PrintCall(step.op->name, std::move(operands), options));
    }
    return text + "  }";
  }

  std::string Note(const Node& node) const {
    if (node.at_load) return "  // at load";
    if (plan_ == nullptr) return "";
    Words offsets;
    for (const ValueId id : node.outputs) {
      const int64_t offset = plan_->offsets[id];
      if (offset != BufferPlan::kNotInArena) offsets.push_back(std::to_string(offset));
    }
    return offsets.empty() ? "" : "  // arena + " + Join(offsets);
  }

  const Function& function_;
  const BufferPlan* plan_;
  std::vector<int> numbers_;
};

}  // namespace

std::string Print(const Module& module, const BufferPlan* plan) {
  std::string text;
  for (const bool is_public : {true, false}) {
    for (const Function& function : module.functions) {
      if (function.is_public != is_public || text.size() > kMaxTextBytes) continue;
      if (!text.empty()) text += '\n';
      FunctionPrinter(function, is_public ? plan : nullptr).AppendTo(text);
    }
  }
  if (text.size() <= kMaxTextBytes) return text;
  // With no line break in reach, npos + 1 leaves nothing.
  return text.substr(0, text.rfind('\n', kMaxTextBytes - 5) + 1) + "...\n";
}

}  // namespace ropewalk::tensor::graph
