#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "runtime/tensor/graph/passes.h"

namespace ropewalk::tensor::graph {
namespace {

class Fuser {
 public:
  explicit Fuser(Function& function)
      : function_(function),
        producers_(Producers(function)),
        reads_(function.values.size()),
        absorbed_(function.nodes.size()) {
    for (const ValueId result : function.results) ++reads_[result];
    for (const Node& node : function.nodes) {
      for (const ValueId input : node.inputs) ++reads_[input];
      if (auto step = ConstantStep(node)) constants_[node.outputs[0]] = *std::move(step);
    }
  }

  void Run() {
    for (int root = static_cast<int>(function_.nodes.size()) - 1; root >= 0; --root) {
      if (!absorbed_[root] && CanFuse(root)) Merge(Grow(root));
    }
    std::vector<Node> nodes = std::exchange(function_.nodes, {});
    for (size_t at = 0; at < nodes.size(); ++at) {
      if (!absorbed_[at]) function_.nodes.push_back(std::move(nodes[at]));
    }
  }

 private:
  struct Group {
    std::set<int> nodes;
    std::map<ValueId, int> reads;  // of values from outside

    void Add(int at, const Node& node) {
      nodes.insert(at);
      reads.erase(node.outputs[0]);
      for (const ValueId input : node.inputs) ++reads[input];
    }
  };

  bool CanFuse(int at) const {
    const Node& node = function_.nodes[at];
    return node.Is(kElementwise) && !node.at_load && !node.inputs.empty();
  }

  bool Fits(const Group& group) const {
    const int64_t constants = std::ranges::count_if(
        group.reads, [&](const auto& read) { return constants_.contains(read.first); });
    return std::ssize(group.reads) - constants <= kMaxProgramInputs &&
           std::ssize(group.nodes) + constants <= kMaxProgramSteps;
  }

  // Later nodes are tried first, so that all readers of a value have had their turn before it.
  Group Grow(int root) const {
    const Shape& shape = function_.values[function_.nodes[root].outputs[0]].shape;
    Group group;
    std::set<int, std::greater<>> candidates = {root};
    while (!candidates.empty()) {
      const int at = candidates.extract(candidates.begin()).value();
      if (at < 0 || !CanFuse(at)) continue;
      const Node& node = function_.nodes[at];
      const ValueId output = node.outputs[0];
      // A smaller value would be computed again for each element that it is broadcast to.
      if (function_.values[output].shape != shape) continue;
      if (at != root && group.reads.at(output) != reads_[output]) continue;
      Group larger = group;
      larger.Add(at, node);
      if (!Fits(larger)) continue;
      group = std::move(larger);
      for (const ValueId input : node.inputs) candidates.insert(producers_[input]);
    }
    return group;
  }

  void Merge(const Group& group) {
    const bool saves_a_constant = std::ranges::any_of(group.reads, [&](const auto& read) {
      return constants_.contains(read.first) && function_.values[read.first].elements() > 1;
    });
    if (group.nodes.size() < 2 && !saves_a_constant) return;

    Node fused{.kind = Kind::kFused};
    std::vector<Type> types;
    std::vector<ProgramStep> steps;
    std::map<ValueId, int> numbers;
    const auto number = [&](ValueId id) { numbers.emplace(id, static_cast<int>(numbers.size())); };
    for (const auto& [id, count] : group.reads) {
      if (constants_.contains(id)) continue;
      number(id);
      fused.inputs.push_back(id);
      types.push_back(function_.values[id].type);
    }
    for (const int at : group.nodes) {
      const Node& node = function_.nodes[at];
      ProgramStep step{node.op, {}, node.options};
      for (const ValueId input : node.inputs) {
        if (!numbers.contains(input)) {
          number(input);
          steps.push_back(constants_.at(input));
        }
        step.operands.push_back(numbers.at(input));
      }
      number(node.outputs[0]);
      steps.push_back(std::move(step));
    }
    StatusOr<Program> program = Program::Compile(types, steps);
    if (!program.ok()) return;  // the nodes still run one by one

    const int root = *group.nodes.rbegin();
    fused.outputs = function_.nodes[root].outputs;
    fused.fusion = std::make_shared<Fusion>(Fusion{std::move(steps), *std::move(program)});
    function_.nodes[root] = std::move(fused);
    for (const int at : group.nodes) absorbed_[at] = at != root;
  }

  Function& function_;
  const std::vector<int> producers_;
  std::vector<int> reads_;
  std::vector<bool> absorbed_;
  std::map<ValueId, ProgramStep> constants_;
};

}  // namespace

void FuseElementwise(Function& function) { Fuser(function).Run(); }

}  // namespace ropewalk::tensor::graph
